#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "ir/tensor.h"

namespace tensorkiln::cpu {

/// Weights in the layouts that kernels want. Each is made once, is shared by every shape and every
/// context, and lives as long as some kernel holds it. Safe from many threads.
class PackedWeights {
 public:
  /// `layout` must tell apart everything that `pack` can make of `source`.
  std::shared_ptr<const Tensor> get(const Tensor& source, std::string_view layout,
                                    const std::function<Tensor()>& pack);

  /// A copy of a small source as float32, dense in that order.
  std::shared_ptr<const Tensor> dense(const Tensor& source, const AxisOrder& order);

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const Tensor>> packed_;
};

}  // namespace tensorkiln::cpu
