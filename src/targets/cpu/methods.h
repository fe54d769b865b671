#pragma once

#include "targets/cpu/kernel.h"

namespace tensorkiln::cpu {

/// One way to compute a convolution or a matmul.
struct Method {
  /// A rough estimate for one thread, or nothing if the method does not apply.
  std::optional<double> (*cycles)(const Step&, const KernelRequest&);
  KernelFactory make;
};

/// By the name under which the tuner remembers them.
Registry<Method>& product_methods();

struct RankedMethod {
  std::string name;
  double cycles;
  KernelFactory make;
};

/// The methods that apply to a step with static sizes, the most promising first.
std::vector<RankedMethod> rank_methods(const Step& step, const KernelRequest& request);

/// Whether a product is in float32 or a half type, and has at most three spatial axes.
bool multiplies_floats(const Step& step);

/// A step with static sizes, none 0, as matrix products. A convolution has one for each group, side
/// by side in its output. A matmul's lie one below the other.
struct ProductSizes {
  explicit ProductSizes(const Step& step);

  double multiplications() const {
    return static_cast<double>(matrices * rows * columns) * static_cast<double>(depth);
  }

  std::int64_t matrices, rows, columns, depth;
};

}  // namespace tensorkiln::cpu
