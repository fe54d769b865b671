#include "ir/magnitudes.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

using ops::Fn;

/// A run-time value combined with a constant that does not enlarge it.
struct WithConstant {
  Value x;
  Value constant;
};

std::optional<WithConstant> split(const Rewriter& builder, const Node& node) {
  for (const int side : {0, 1}) {
    const Value x = node.inputs[side];
    const Value constant = node.inputs[1 - side];
    if (builder.graph().is_constant(constant) && is_float(builder.dtype(x)) &&
        ops::broadcast_shapes(builder.shape(x), builder.shape(constant)) == builder.shape(x)) {
      return WithConstant{x, constant};
    }
  }
  return std::nullopt;
}

/// A convolution or matmul with constant weights, and perhaps a bias, that has no other reader.
struct Layer {
  const Node* product;
  std::optional<Value> bias;
  int channel_axis;  ///< Counted from the end.
};

std::optional<Layer> find_layer(const Rewriter& builder, Value x) {
  if (!builder.is_used_once(x)) return std::nullopt;
  std::optional<Value> bias;
  if (const Node* add = builder.made_by(x, Fn::add)) {
    const auto parts = split(builder, *add);
    if (!parts || !builder.is_used_once(parts->x)) return std::nullopt;
    x = parts->x;
    bias = parts->constant;
  }
  const Node* conv = builder.made_by<ops::Conv>(x);
  const Node* product = conv != nullptr ? conv : builder.made_by<ops::MatMul>(x);
  if (product == nullptr || !builder.graph().is_constant(product->inputs[1]) ||
      product->provenance.precision != builder.provenance.precision) {
    return std::nullopt;
  }
  return Layer{product, bias, conv != nullptr ? builder.rank(x) - 1 : 1};
}

bool varies_by_channel_only(const Shape& shape, const Layer& layer) {
  const auto axis = std::ssize(shape) - layer.channel_axis;
  return product(shape) == (axis >= 0 ? shape[axis] : 1);
}

Value scale(Rewriter& builder, const Layer& layer, Value factor) {
  const Node& product = *layer.product;
  Shape by_filter(product.op.is<ops::Conv>() ? builder.rank(product.output()) : 1, 1);
  by_filter[0] = builder.type(factor).elements();
  const Value weights = builder.mul(product.inputs[1], builder.reshape(factor, by_filter));
  const std::optional<Value> bias =
      layer.bias ? std::optional(builder.mul(*layer.bias, factor)) : std::nullopt;

  builder.provenance = product.provenance;
  const Value result = builder.emit(product.op, {product.inputs[0], weights});
  return bias ? builder.add(result, *bias) : result;
}

}  // namespace

Graph fold_norms(const Graph& graph) {
  return rewrite_computation(
      graph, [](Rewriter& builder, const Node& node) -> std::optional<Value> {
        const bool scales = is_function(node.op, Fn::mul);
        if (!scales && !is_function(node.op, Fn::add)) return std::nullopt;
        const auto parts = split(builder, node);
        const auto layer = parts ? find_layer(builder, parts->x) : std::nullopt;
        if (!layer || !varies_by_channel_only(builder.shape(parts->constant), *layer)) {
          return std::nullopt;
        }
        if (scales) {
          // An infinite factor times a sum is not the sum of the products.
          const Tensor* factors = builder.graph().data(parts->constant);
          if (factors != nullptr && !magnitudes_of(*factors).all_finite) return std::nullopt;
          return scale(builder, *layer, parts->constant);
        }
        const Value bias =
            layer->bias ? builder.add(*layer->bias, parts->constant) : parts->constant;
        builder.provenance = layer->product->provenance;
        return builder.add(layer->product->output(), bias);
      });
}

}  // namespace tensorkiln
