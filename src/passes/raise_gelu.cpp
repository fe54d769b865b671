#include <cmath>
#include <numbers>

#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace tensorkiln {

Graph raise_gelu(const Graph& graph) {
  using ops::Fn;
  return rewrite_computation(graph, [](Rewriter& b, const Node& node) -> std::optional<Value> {
    const std::optional<Gelu> gelu = find_gelu(b.graph(), node);
    if (!gelu) return std::nullopt;
    // The order of the nodes is that of the front ends' `gelu` and `gelu_tanh`.
    const Value x = gelu->input;
    Value curve;
    if (gelu->by_tanh) {
      const Value cubic = b.add(x, b.mul(b.mul(b.mul(x, x), x), 0.044715));
      curve = b.apply(Fn::tanh, {b.mul(cubic, std::sqrt(2 / std::numbers::pi))});
    } else {
      curve = b.apply(Fn::erf, {b.mul(x, 1 / std::numbers::sqrt2)});
    }
    return b.mul(b.mul(x, 0.5), b.add(curve, 1.0));
  });
}

}  // namespace tensorkiln
