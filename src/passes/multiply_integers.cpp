#include <utility>

#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/product.h"
#include "ops/quantize.h"
#include "passes/quantization.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

/// The most products of int8 that an int32 is sure to hold the sum of.
constexpr std::int64_t kMostTerms = (std::int64_t{1} << 17) - 1;

/// A product of `x` on a grid with constant integers that are quantized by filter, or as a whole.
class IntegerProduct {
 public:
  IntegerProduct(Rewriter& builder, const Node& node, const Node& weights)
      : builder_(builder),
        op_(node.op),
        weights_(weights.inputs),
        filter_axis_(node.op.is<ops::Conv>() ? 0 : 1) {}

  bool is_possible() const {
    const Shape& shape = builder_.shape(weights_[0]);
    return all_of(weights_, [&](Value x) { return builder_.graph().data(x) != nullptr; }) &&
           (op_.is<ops::Conv>() || shape.size() == 2) &&
           ops::quantized_axis(builder_.shape(weights_[1])).value_or(filter_axis_) ==
               filter_axis_ &&
           product(pick(shape, summed_axes())).value() <= kMostTerms;
  }

  /// sum (x - zx) (w - zw) = sum x w - zw sum x - zx sum (w - zw)
  Value emit(Value x, const Grid& grid) {
    Rewriter& b = builder_;
    if (grid.zero != 0) x = write_out_padding(x, grid.zero);
    // Until they are scaled, the sums do not fit a half type.
    const DType precision = std::exchange(b.provenance.precision, DType::float32);
    std::optional<Value> excess;
    if (weights_.size() == 3) {
      const Value totals = apply_to_integers(b, op_, {x, ones()});
      excess = b.mul(totals, by_filter(b.cast(weights_[2], DType::float32)));
    }
    Value sums = apply_to_integers(b, op_, {x, weights_[0]});
    if (excess) sums = b.sub(sums, *excess);
    if (grid.zero != 0) {
      Value centred = b.cast(weights_[0], DType::float32);
      if (excess) centred = b.sub(centred, b.cast(weights_[2], DType::float32));
      const Value totals = b.reduce(ops::Reduction::sum, centred, summed_axes());
      sums = b.sub(sums, b.mul(by_filter(totals), grid.zero));
    }
    b.provenance.precision = precision;
    return b.mul(sums, b.mul(by_filter(weights_[1]), scale_constant(b, grid.scale)));
  }

 private:
  Ints summed_axes() const {
    Ints axes = iota(0, builder_.rank(weights_[0]));
    std::erase(axes, filter_axis_);
    return axes;
  }

  /// Shaped to broadcast over the result.
  Value by_filter(Value x) {
    Shape shape(builder_.rank(weights_[0]) - 1, 1);
    shape[0] = builder_.type(x).elements();
    return builder_.reshape(x, shape);
  }

  /// The weights that sum the input under each filter.
  Value ones() {
    Ints sizes = static_sizes(builder_.shape(weights_[0]));
    const auto* conv = op_.as<ops::Conv>();
    if (conv == nullptr || conv->groups == 1) sizes[filter_axis_] = 1;
    const Tensor data = Tensor::empty(DType::int8, sizes);
    copy(Tensor::scalar(DType::int8, 1.0).broadcast_to(sizes), data);
    return builder_.constant(data);
  }

  /// Kernels pad with the integer 0, which here stands for another number.
  Value write_out_padding(Value x, double zero) {
    const auto* original = op_.as<ops::Conv>();
    if (original == nullptr || !original->window.is_padded()) return x;
    ops::Conv conv = *original;
    ops::Pad pad{{0, 0}, {0, 0}, zero};
    for (std::int64_t& size : conv.window.pad_before)
      pad.before.emplace_back(std::exchange(size, 0));
    for (std::int64_t& size : conv.window.pad_after) pad.after.emplace_back(std::exchange(size, 0));
    op_ = conv;
    return builder_.emit(pad, {x});
  }

  Rewriter& builder_;
  Op op_;
  Values weights_;  ///< The integers, their scale, and perhaps their zero point.
  std::int64_t filter_axis_;
};

std::optional<Value> multiply(Rewriter& builder, const Node& node) {
  if (!ops::is_product(node.op)) return std::nullopt;
  if (builder.dtype(node.inputs[0]) == DType::int8) {
    // The model's own matmul of int8 wraps around, which is not what a step in int8 does.
    const Values wide = map(node.inputs, [&](Value x) { return builder.cast(x, DType::int32); });
    return builder.cast(builder.emit(node.op, wide), DType::int8);
  }
  const Node* x = builder.made_by<ops::Dequantize>(node.inputs[0]);
  const Node* weights = builder.made_by<ops::Dequantize>(node.inputs[1]);
  if (x == nullptr || weights == nullptr || builder.graph().is_constant(x->inputs[0])) return {};
  const std::optional<Grid> grid = find_grid(builder.graph(), *x);
  IntegerProduct product(builder, node, *weights);
  if (!grid || !product.is_possible()) return std::nullopt;
  return product.emit(x->inputs[0], *grid);
}

}  // namespace

Graph multiply_integers(const Graph& graph) { return rewrite_computation(graph, multiply); }

}  // namespace tensorkiln
