#pragma once

#include "ops/conv.h"
#include "plan/integer_step.h"
#include "targets/cpu/loops/product_loops.h"
#include "targets/cpu/methods.h"

namespace tensorkiln::cpu::onednn {

/// Many of oneDNN's kernels count bytes in 32 bits, and its older versions do not check them.
inline bool has_small_operands(const Step& step) {
  const auto is_small = [](const Operand& operand) {
    return product(operand.shape).value() <= std::numeric_limits<std::int32_t>::max() / 4;
  };
  return all_of(step.inputs, is_small) && is_small(step.output);
}

/// oneDNN multiplies floats in float32. It is a little slower than our loops where those fill their
/// vectors, and has narrower vectors for where they do not.
template <class Op>
std::optional<double> estimate_cycles(const Step& step, const KernelRequest& request) {
  if (!request.use_onednn || step.as<Op>() == nullptr || !has_small_operands(step))
    return std::nullopt;
  if (reads_integers(step)) return 0;
  if (!multiplies_floats(step)) return std::nullopt;
  const std::int64_t lanes = std::max<std::int64_t>(4, product_loops(false).lanes);
  const auto* conv = step.as<ops::Conv>();
  const std::int64_t filters =
      conv != nullptr ? step.output.shape[1].value() / conv->groups : lanes;
  const std::int64_t used =
      conv != nullptr && filters == 1 && conv->groups > 1 ? lanes : std::min(filters, lanes);
  constexpr double kCallCycles = 20'000;
  return 1.4 * ProductSizes(step).multiplications() / static_cast<double>(used) + kCallCycles;
}

}  // namespace tensorkiln::cpu::onednn
