// What ONNX Runtime's quantizer writes between QLinearConv and QLinearMatMul nodes.

#include "frontends/common/decompositions.h"
#include "frontends/onnx/products.h"
#include "frontends/onnx/quantization.h"
#include "frontends/onnx/windows.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Fn;

/// The result has the type of the first input.
Value finish(Builder& b, Call& call, Value x, int scale) {
  return write_quantized(b, call, x, scale, b.dtype(call.tensor(0)));
}

Converter quantized_binary(Fn fn) {
  return [fn](Builder& b, Call& call) {
    const Value x = read_quantized(b, call, 0);
    return finish(b, call, call.sizes.apply(fn, {x, read_quantized(b, call, 3)}), 6);
  };
}

Value quantized_gemm(Builder& b, Call& call) {
  const bool flips_weights = call.flag("transB");
  Value x = read_quantized(b, call, 0);
  Value weights = read_quantized(b, call, 3, flips_weights ? 0 : 1);
  if (call.flag("transA")) x = b.swap_axes(x, 0, 1);
  if (flips_weights) weights = b.swap_axes(weights, 0, 1);
  Value sums = multiply_matrices(b, call.sizes, x, weights);
  if (call.has(6)) sums = call.sizes.apply(Fn::add, {sums, read_quantized_bias(b, call, 6, 1, 4)});
  sums = b.mul(sums, call.number("alpha", 1));
  return call.has(7) ? finish(b, call, sums, 7) : sums;
}

Value global_average(Builder& b, Call& call) {
  const Value x = read_quantized(b, call, 0);
  const Ints axes = call.flag("channels_last") ? iota(1, b.rank(x) - 1) : iota(2, b.rank(x));
  return finish(b, call, b.reduce(ops::Reduction::mean, x, axes), 3);
}

Value average(Builder& b, Call& call) {
  const Value x = read_quantized(b, call, 0);
  if (!call.flag("channels_last")) return finish(b, call, average_pool(b, call, x), 3);
  TK_RULE(b.rank(x) >= 3, "{} has too few axes for a window", b.type(x).text());
  const Ints order = channels_last(b.rank(x));
  const Value means = average_pool(b, call, b.transpose(x, inverse_permutation(order)));
  return finish(b, call, b.transpose(means, order), 3);
}

/// As in Softmax, before opset 13 the axis and all that follow it count as one.
Value quantized_softmax(Builder& b, Call& call) {
  const Value x = read_quantized(b, call, 0);
  const std::int64_t axis = b.wrap_axis(x, call.integer("axis", -1));
  const Shape shape = b.shape(x);
  Shape rows = shape;
  if (call.integer("opset") < 13) {
    rows.resize(axis);
    rows.push_back(product(Shape(shape.begin() + axis, shape.end())));
  }
  return finish(b, call, b.reshape(softmax(b, b.reshape(x, rows), axis), shape), 3);
}

Value quantized_concatenate(Builder& b, Call& call) {
  Values pieces;
  for (int i = 2; i < call.input_count(); i += 3) pieces.push_back(read_quantized(b, call, i));
  return write_quantized(b, call, b.concat(pieces, call.integer("axis")), 0,
                         b.dtype(call.tensor(2)));
}

const AtLoad kConverters([] {
  define({"com.microsoft::QLinearAdd"}, ">=1", quantized_binary(Fn::add));
  define({"com.microsoft::QLinearMul"}, ">=1", quantized_binary(Fn::mul));
  define({"com.microsoft::QGemm"}, ">=1", quantized_gemm);
  define({"com.microsoft::QLinearGlobalAveragePool"}, ">=1", global_average);
  define({"com.microsoft::QLinearAveragePool"}, ">=1", average);
  define({"com.microsoft::QLinearSoftmax"}, ">=1", quantized_softmax);
  define({"com.microsoft::QLinearConcat"}, ">=1", quantized_concatenate);
  define({"com.microsoft::QLinearSigmoid"}, ">=1", [](Builder& b, Call& call) {
    return finish(b, call, b.apply(Fn::sigmoid, {read_quantized(b, call, 0)}), 3);
  });
  define({"com.microsoft::QLinearLeakyRelu"}, ">=1", [](Builder& b, Call& call) {
    const Value x = read_quantized(b, call, 0);
    return finish(b, call, b.select(b.less(x, 0.0), b.mul(x, call.number("alpha", 0.01)), x), 3);
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
