#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/external.h"

namespace tensorkiln {

/// What another runtime has built of one partition. An engine file keeps it as it is.
struct ForeignPlan {
  std::string digest;    ///< Of all that went into it.
  std::string built_by;  ///< The release and the GPU.
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

/// A runtime that was handed partitions of a planned model, each now a `foreign` barrier. Unlike
/// PyTorch's, they are not in the portable graph. Safe from many threads.
class Delegate {
 public:
  virtual ~Delegate() = default;

  /// The `runtime` of its barriers.
  virtual std::string_view runtime() const = 0;
  virtual CustomKernel kernel(const ops::Foreign& op, Device device) const = 0;
  /// Those that exist so far, in the order of the partitions.
  virtual std::vector<ForeignPlan> plans() const = 0;
  /// Why it does not have these calls, with their lines.
  virtual std::string reason(const Ints& origins) const = 0;
};

}  // namespace tensorkiln
