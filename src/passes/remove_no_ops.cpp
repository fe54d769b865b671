#include <cmath>

#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

using ops::Fn;

/// What `x` only reshapes or repeats.
Value behind_views(const Rewriter& builder, Value x) {
  const Node* view = builder.made_by<ops::Reshape>(x);
  if (view == nullptr) view = builder.made_by<ops::Broadcast>(x);
  return view != nullptr ? behind_views(builder, view->inputs[0]) : x;
}

/// `arange(n) >= 0`, which is how masks of any length say that every query counts.
bool always_holds(const Rewriter& builder, const Node& comparison) {
  const Node* counting = builder.made_by<ops::Iota>(behind_views(builder, comparison.inputs[1]));
  return counting != nullptr && counting->op.as<ops::Iota>()->first == 0 &&
         builder.graph().literal(counting->inputs[0]) == 1.0 &&
         builder.graph().literal(comparison.inputs[0]) == 0.0;
}

std::optional<Value> simplify_arithmetic(Rewriter& builder, const Node& node, const Type& type) {
  const Fn fn = node.op.as<ops::Elementwise>()->fn;
  const Value x = node.inputs[0];
  if (fn == Fn::cast) {
    if (builder.type(x) == type) return x;
    // A half value is unchanged by a trip through float32.
    const Node* widening = builder.made_by(x, Fn::cast);
    const bool round_trip = widening != nullptr && builder.dtype(x) == DType::float32 &&
                            is_half(type.dtype) && builder.type(widening->inputs[0]) == type;
    return round_trip ? std::optional(widening->inputs[0]) : std::nullopt;
  }
  // Adding 0.0 is left alone: it turns -0.0 into 0.0.
  const auto is_neutral = [&](Value operand) {
    const std::optional<double> number = builder.graph().literal(operand);
    if (fn == Fn::mul || fn == Fn::div || fn == Fn::pow) return number == 1.0;
    if (fn != Fn::add && fn != Fn::sub) return false;
    return number == 0.0 && (!is_float(type.dtype) || std::signbit(*number) == (fn == Fn::add));
  };
  if (node.inputs.size() != 2) return std::nullopt;
  const Value y = node.inputs[1];
  if (fn == Fn::less_equal && always_holds(builder, node)) {
    return builder.full(type.shape, 1, DType::boolean);
  }
  // A mask that is only broadcast is read once for all the rows.
  for (const auto& [mask, other] : {std::pair(x, y), {y, x}}) {
    if (fn == Fn::bit_and && type.dtype == DType::boolean &&
        builder.graph().literal(behind_views(builder, other)) == 1.0) {
      return builder.broadcast(mask, type.shape);
    }
  }
  if (is_neutral(y) && builder.type(x) == type) return x;
  if ((fn == Fn::add || fn == Fn::mul) && is_neutral(x) && builder.type(y) == type) return y;
  return std::nullopt;
}

std::optional<Value> simplify_transpose(Rewriter& builder, const Node& node) {
  Ints axes = node.op.as<ops::Transpose>()->axes;
  Value x = node.inputs[0];
  if (const Node* earlier = builder.made_by<ops::Transpose>(x)) {
    axes = pick(earlier->op.as<ops::Transpose>()->axes, axes);
    x = earlier->inputs[0];
  }
  return axes == row_major(builder.rank(x)) ? x : builder.transpose(x, axes);
}

std::optional<Value> simplify(Rewriter& builder, const Node& node, const Type& type) {
  if (is_static(type.shape) && type.elements() == 0) {
    return builder.constant(Tensor::empty(type.dtype, static_sizes(type.shape)));
  }
  if (node.op.is<ops::Elementwise>()) return simplify_arithmetic(builder, node, type);
  if (node.op.is<ops::Transpose>()) return simplify_transpose(builder, node);
  if (node.op.is<ops::Reshape>()) {
    const Node* earlier = builder.made_by<ops::Reshape>(node.inputs[0]);
    return builder.reshape((earlier != nullptr ? *earlier : node).inputs[0], type.shape);
  }
  if (const auto* concat = node.op.as<ops::Concat>()) {
    Values pieces = node.inputs;
    std::erase_if(pieces, [&](Value piece) { return builder.size(piece, concat->axis) == 0; });
    if (pieces.empty()) return node.inputs[0];
    return pieces.size() == 1 ? pieces[0] : builder.concat(pieces, concat->axis);
  }
  const auto* pool = node.op.as<ops::Pool>();
  const bool idle_if_same_type = node.op.is<ops::Slice>() || node.op.is<ops::Broadcast>() ||
                                 node.op.is<ops::Pad>() || node.op.is<ops::Reduce>() ||
                                 (pool != nullptr && pool->window.is_point());
  if (idle_if_same_type && builder.type(node.inputs[0]) == type) return node.inputs[0];
  return std::nullopt;
}

}  // namespace

Graph remove_no_ops(const Graph& graph) {
  return rewrite_computation(graph, [&](Rewriter& builder, const Node& node) {
    return simplify(builder, node, graph.type(node.output()));
  });
}

}  // namespace tensorkiln
