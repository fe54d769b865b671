#include "ir/magnitudes.h"
#include "ops/quantize.h"
#include "passes/quantization.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

using ops::Fn;

/// Flipping the top bit adds or subtracts this.
constexpr double kShift = 128;

Value to_unsigned(Rewriter& builder, Value q) {
  return builder.apply(Fn::bit_xor, {builder.cast(q, DType::uint8), kShift});
}

/// The int8 value that `to_unsigned` made this of, with any views since then applied to it.
std::optional<Value> undo_shift(Rewriter& builder, Value q) {
  const Node* node = builder.graph().producer(q);
  if (node == nullptr || builder.graph().is_constant(q)) return std::nullopt;
  if (node->op.is_view()) {
    const std::optional<Value> source = undo_shift(builder, node->inputs[0]);
    return source ? std::optional(builder.emit(node->op, {*source})) : std::nullopt;
  }
  if (!is_function(node->op, Fn::bit_xor) || builder.graph().literal(node->inputs[1]) != kShift) {
    return std::nullopt;
  }
  const Node* cast = builder.made_by(node->inputs[0], Fn::cast);
  if (cast == nullptr || builder.dtype(cast->inputs[0]) != DType::int8) return std::nullopt;
  return cast->inputs[0];
}

Value to_signed(Rewriter& builder, Value q) {
  if (builder.dtype(q) == DType::int8) return q;
  if (const std::optional<Value> source = undo_shift(builder, q)) return *source;
  return builder.cast(builder.apply(Fn::bit_xor, {q, kShift}), DType::int8);
}

/// The zero point as int8, unless that is 0.
std::optional<Value> signed_zero(Rewriter& builder, const Node& node, DType dtype) {
  if (node.inputs.size() == 2) {
    if (dtype == DType::int8) return std::nullopt;
    return builder.full(builder.shape(node.inputs[1]), -kShift, DType::int8);
  }
  if (const Tensor* zero = builder.graph().data(node.inputs[2])) {
    const Tensor middle = Tensor::scalar(dtype, dtype == DType::int8 ? 0 : kShift);
    const Tensor offsets = ops::Elementwise{Fn::sub, dtype}.evaluate({*zero, middle});
    if (magnitudes_of(offsets).largest_finite == 0) return std::nullopt;
  }
  return to_signed(builder, node.inputs[2]);
}

}  // namespace

Graph sign_quantized(const Graph& graph) {
  return rewrite_computation(
      graph, [](Rewriter& builder, const Node& node) -> std::optional<Value> {
        const auto* quantize = node.op.as<ops::Quantize>();
        if (quantize == nullptr && !node.op.is<ops::Dequantize>()) return std::nullopt;
        const DType dtype = quantize != nullptr ? quantize->dtype : builder.dtype(node.inputs[0]);
        Values inputs{node.inputs[0], node.inputs[1]};
        if (const auto zero = signed_zero(builder, node, dtype)) inputs.push_back(*zero);
        if (quantize == nullptr) {
          inputs[0] = to_signed(builder, inputs[0]);
          return builder.emit(node.op, inputs);
        }
        const Value q = builder.emit(ops::Quantize{DType::int8}, inputs);
        return dtype == DType::int8 ? q : to_unsigned(builder, q);
      });
}

}  // namespace tensorkiln
