#include <cmath>

#include "ops/quantize.h"
#include "passes/quantization.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

using ops::Fn;

/// Whether `x` is a sum of constants and of multiples by constants, which nothing else reads.
bool absorbs_factor(const Rewriter& builder, Value x) {
  if (builder.graph().is_constant(x)) return true;
  if (!builder.is_used_once(x)) return false;
  if (const Node* multiple = builder.made_by(x, Fn::mul)) {
    return builder.graph().is_constant(multiple->inputs[1]);
  }
  const Node* sum = builder.made_by(x, Fn::add);
  return sum != nullptr && all_of(sum->inputs, [&](Value v) { return absorbs_factor(builder, v); });
}

Value absorb(Rewriter& builder, Value x, Value factor) {
  if (builder.graph().is_constant(x)) return builder.mul(x, factor);
  const Node& node = *builder.graph().producer(x);
  Values inputs = node.inputs;
  if (is_function(node.op, Fn::add)) inputs[0] = absorb(builder, inputs[0], factor);
  inputs[1] = absorb(builder, inputs[1], factor);
  builder.provenance = node.provenance;
  return builder.emit(node.op, inputs);
}

/// A limit in steps of the grid, and the call that it does the work of.
struct Limit {
  double steps;
  Provenance provenance;
};

Value spell_on_grid(Rewriter& builder, Value x, const Grid& grid, bool folds_scale) {
  const Provenance own = builder.provenance;
  const double lowest = -128 - grid.zero;
  const double highest = 127 - grid.zero;
  // A clamp before it, such as a ReLU, becomes part of its own.
  const auto take_limit = [&](Fn fn, double otherwise) -> Limit {
    const Node* clamp = builder.is_used_once(x) ? builder.made_by(x, fn) : nullptr;
    const auto number = clamp != nullptr ? builder.graph().literal(clamp->inputs[1]) : std::nullopt;
    if (!number || std::isnan(*number) || builder.type(clamp->inputs[0]) != builder.type(x)) {
      return {otherwise, own};
    }
    x = clamp->inputs[0];
    const float steps = static_cast<float>(*number) / static_cast<float>(grid.scale);
    return {std::clamp<double>(std::nearbyint(steps), lowest, highest), clamp->provenance};
  };
  const Limit high = take_limit(Fn::min, highest);
  const Limit low = take_limit(Fn::max, lowest);

  if (folds_scale) {
    const Value factor = scale_constant(builder, 1 / grid.scale);
    x = absorbs_factor(builder, x) ? absorb(builder, x, factor) : builder.mul(x, factor);
  } else {
    x = builder.div(x, scale_constant(builder, grid.scale));
  }
  builder.provenance = low.provenance;
  x = builder.max(x, low.steps);
  builder.provenance = high.provenance;
  x = builder.min(x, high.steps);
  builder.provenance = own;
  x = builder.apply(Fn::round, {x});
  return grid.zero == 0 ? x : builder.add(x, grid.zero);
}

Value spell_by_axis(Builder& b, const Values& inputs) {
  Value x = b.apply(Fn::round, {b.div(inputs[0], inputs[1])});
  if (inputs.size() == 3) x = b.add(x, b.cast(inputs[2], DType::float32));
  return b.min(b.max(x, -128.0), 127.0);
}

}  // namespace

Graph spell_quantize(const Graph& graph) {
  // A reciprocal decides some ties otherwise, as the sums of integer products do anyway.
  const bool folds_scale = any_of(
      graph.nodes(), [](const Node& node) { return node.provenance.precision == DType::int8; });
  return rewrite_computation(
      graph, [&](Rewriter& builder, const Node& node) -> std::optional<Value> {
        if (!node.op.is<ops::Quantize>()) return std::nullopt;
        const std::optional<Grid> grid = find_grid(builder.graph(), node);
        return builder.cast(grid ? spell_on_grid(builder, node.inputs[0], *grid, folds_scale)
                                 : spell_by_axis(builder, node.inputs),
                            DType::int8);
      });
}

}  // namespace tensorkiln
