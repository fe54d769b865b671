#include "ops/composite.h"

#include <limits>
#include <utility>

#include "ops/matmul.h"
#include "ops/movement.h"

namespace tensorkiln::ops {
namespace {

const AtLoad kDefinitions(define_ops<Normalize, Attention>);

constexpr double kNever = -std::numeric_limits<double>::infinity();

/// The maximum, also where data may leave an axis empty.
Value highest_of(Builder& b, Value x, const Ints& axes) {
  Pad pad{Shape(b.rank(x), 0), Shape(b.rank(x), 0), kNever};
  for (const std::int64_t axis : axes) pad.after[axis] = b.size(x, axis).bounds().min > 0 ? 0 : 1;
  return b.reduce(Reduction::max, all_equal(pad.after, 0) ? x : b.emit(pad, {x}), axes);
}

template <class Composite>
Tensor evaluate_spelling(const Composite& op, const Tensors& inputs) {
  Graph graph;
  Builder builder(graph);
  const Values values = map(inputs, [&](const Tensor& input) {
    return builder.widen(graph.add_input("", input.type()));
  });
  graph.outputs.push_back({"", builder.cast(op.spell(builder, values), inputs[0].dtype)});
  return tensorkiln::evaluate(graph, inputs).front();
}

}  // namespace

Type Normalize::infer(const Types& inputs) const {
  Reduce{Reduction::mean, axes}.infer(inputs);
  return inputs[0];
}

Tensor Normalize::evaluate(const Tensors& inputs) const { return evaluate_spelling(*this, inputs); }

Value Normalize::spell(Builder& b, const Values& inputs) const {
  const Value x = inputs[0];
  if (b.type(x).elements() == 0) return x;
  if (kind == Normalization::standard) {
    const Value centred = b.sub(x, b.reduce(Reduction::mean, x, axes));
    const Value variance = b.reduce(Reduction::mean, b.mul(centred, centred), axes);
    return b.div(centred, b.apply(Fn::sqrt, {b.add(variance, epsilon)}));
  }
  const Value shifted = b.sub(x, highest_of(b, x, axes));
  const Value powers = b.apply(Fn::exp, {shifted});
  const Value total = b.reduce(Reduction::sum, powers, axes);
  return kind == Normalization::softmax ? b.div(powers, total)
                                        : b.sub(shifted, b.apply(Fn::log, {total}));
}

Type Attention::infer(const Types& inputs) const {
  TK_RULE(inputs.size() == 3 || inputs.size() == 4, "expected 3 or 4 inputs, got {}",
          inputs.size());
  TK_RULE(all_of(inputs, [](const Type& input) { return input.rank() == 4; }) &&
              is_float(inputs[0].dtype),
          "all must have four axes, and the queries a floating-point type");
  const Type scores = MatMul{}.infer({inputs[0], Transpose{{0, 1, 3, 2}}.infer({inputs[1]})});
  TK_RULE(inputs.size() == 3 || inputs[3] == scores ||
              inputs[3] == (Type{DType::boolean, scores.shape}),
          "the mask must be {}, or as many booleans", scores.text());
  return MatMul{}.infer({scores, inputs[2]});
}

Tensor Attention::evaluate(const Tensors& inputs) const { return evaluate_spelling(*this, inputs); }

Value Attention::spell(Builder& b, const Values& inputs) const {
  // The scores stay in float32, so that masks and large products keep their range.
  const DType precision = std::exchange(b.provenance.precision, DType::float32);
  Value scores = b.mul(b.emit(MatMul{}, {inputs[0], b.swap_axes(inputs[1], 2, 3)}), scale);
  if (inputs.size() == 4) {
    const Value mask = inputs[3];
    scores = b.dtype(mask) == DType::boolean ? b.select(mask, scores, kNever) : b.add(scores, mask);
  }
  const Value highest = highest_of(b, scores, {3});
  const Value powers =
      b.apply(Fn::exp, {b.sub(scores, b.select(b.equal(highest, kNever), 0.0, highest))});
  // The total is at least 1, unless every key is masked.
  const Value total = b.max(b.reduce(Reduction::sum, powers, {3}), 1.0);
  const Value sum = b.emit(MatMul{}, {powers, inputs[2]});
  b.provenance.precision = precision;
  return b.div(sum, total);
}

std::optional<Value> spell_composite(Builder& b, const Op& op, const Values& inputs) {
  if (const auto* normalize = op.as<Normalize>()) return normalize->spell(b, inputs);
  if (const auto* attention = op.as<Attention>()) return attention->spell(b, inputs);
  return std::nullopt;
}

}  // namespace tensorkiln::ops
