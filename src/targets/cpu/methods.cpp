#include "targets/cpu/methods.h"

#include "ops/conv.h"
#include "plan/integer_step.h"
#include "targets/cpu/staging.h"

namespace tensorkiln::cpu {

Registry<Method>& product_methods() {
  static Registry<Method> methods;
  return methods;
}

std::vector<RankedMethod> rank_methods(const Step& step, const KernelRequest& request) {
  std::vector<RankedMethod> ranked;
  if (!step.is_product() || has_empty_operand(step)) return ranked;
  for (const auto& entry : product_methods().entries()) {
    if (const std::optional<double> cycles = entry.handler.cycles(step, request)) {
      ranked.push_back({entry.key, *cycles, entry.handler.make});
    }
  }
  std::ranges::stable_sort(ranked, {}, &RankedMethod::cycles);
  std::ranges::stable_partition(ranked, [&](const RankedMethod& method) {
    return method.name.starts_with(request.preferred);
  });
  return ranked;
}

bool multiplies_floats(const Step& step) {
  const auto* conv = step.as<ops::Conv>();
  return !reads_integers(step) && computes_in_float32(step) &&
         (conv == nullptr || conv->window.rank() <= 3);
}

ProductSizes::ProductSizes(const Step& step) {
  const Shape& weights = step.inputs[1].shape;
  const auto* conv = step.as<ops::Conv>();
  columns = conv != nullptr ? weights[0].value() / conv->groups : weights.back().value();
  depth =
      (conv != nullptr ? product(ops::spatial(weights)) * weights[1] : weights.end()[-2]).value();
  matrices = product(weights).value() / columns / depth;
  rows = product(step.output.shape).value() / columns / matrices;
}

}  // namespace tensorkiln::cpu
