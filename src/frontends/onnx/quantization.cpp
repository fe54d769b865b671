#include "frontends/common/indexing.h"
#include "frontends/onnx/casts.h"
#include "frontends/onnx/products.h"
#include "frontends/onnx/windows.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Fn;

/// A scale or a zero point, shaped to broadcast over `x`: one number, one for each place along the
/// node's axis, or one for each block of places.
Value spread(Builder& b, Call& call, Value parameter, Value x) {
  const std::int64_t given = call.integer("axis", 1);
  const std::int64_t block = call.integer("block_size", 0);
  if (b.type(parameter).elements() == 1 && block == 0) return b.reshape(parameter, {});
  const std::int64_t axis = b.wrap_axis(x, given);
  TK_RULE(b.rank(parameter) == (block == 0 ? 1 : b.rank(x)) && block >= 0,
          "{} does not quantize {} in blocks of {}", b.type(parameter).text(), b.type(x).text(),
          block);
  if (block == 0)
    return along(b, call.sizes.conform(parameter, 0, b.size(x, axis)), axis, b.rank(x));
  const Value blocks = b.div(counting(b, b.size(x, axis)), size_value(b, block));
  return call.sizes.fit(remap(b, parameter, {{axis, blocks}}), b.shape(x));
}

Element element_of_input(Builder& b, Call& call, int input) {
  return call.any(input).narrow.value_or(element_of(b.dtype(call.tensor(input))));
}

/// Integers are rounded before the zero point is added, since that decides ties.
Operand shift_and_round(Builder& b, Value steps, MaybeValue zero, Element element,
                        bool saturates = true) {
  if (!minifloat_of(element)) steps = b.apply(Fn::round, {steps});
  return round_to(b, zero ? b.add(steps, b.cast(*zero, b.dtype(steps))) : steps, element,
                  saturates);
}

Operand quantize(Builder& b, Call& call) {
  const Element asked = element_numbered(call.integer("output_dtype", 0));
  const Element element = call.has(2)                   ? element_of_input(b, call, 2)
                          : asked != Element::undefined ? asked
                                                        : Element::uint8;
  const Value x = call.operand(0, DType::float32);
  const Value scale = spread(b, call, call.operand(1, DType::float32), x);
  const Value steps = b.widen(b.cast(b.div(x, scale), call.type("precision", DType::float32)));
  const MaybeValue zero =
      call.has(2) ? MaybeValue(spread(b, call, call.tensor(2), x)) : std::nullopt;
  return shift_and_round(b, steps, zero, element, call.flag("saturate", true));
}

Value dequantize(Builder& b, Call& call) {
  const Value given = call.tensor(0);
  const DType result =
      call.type("output_dtype", call.any(1).narrow ? DType::float32 : b.dtype(call.tensor(1)));
  Value x = b.cast(given, DType::float32);
  if (call.has(2)) x = b.sub(x, spread(b, call, call.operand(2, DType::float32), given));
  return b.cast(b.mul(x, spread(b, call, call.operand(1, DType::float32), given)), result);
}

Values quantize_by_range(Builder& b, Call& call) {
  const Value x = call.operand(0, DType::float32);
  const Ints axes = iota(0, b.rank(x));
  const Value low = b.min(b.reduce(ops::Reduction::min, x, axes, false), 0.0);
  const Value high = b.max(b.reduce(ops::Reduction::max, x, axes, false), 0.0);
  const Value scale = b.select(b.equal(high, low), 1.0, b.div(b.sub(high, low), 255.0));
  const Value zero =
      round_to(b, b.div(b.apply(Fn::neg, {low}), scale), Element::uint8).tensor.value();
  return {shift_and_round(b, b.div(x, scale), zero, Element::uint8).tensor.value(), scale, zero};
}

/// A parameter of a product's operand. A vector lies along `axis`, which counts from the end.
Value parameter(Builder& b, Call& call, int input, DType dtype, int axis) {
  const Value given = call.operand(input, dtype);
  if (b.type(given).elements() == 1) return b.reshape(given, {});
  return b.rank(given) == 1 ? by_channel(b, given, 1 - axis) : given;
}

Value centred(Builder& b, Call& call, int input, int zero, DType dtype, int axis) {
  const Value x = call.operand(input, dtype);
  return call.has(zero) ? call.sizes.apply(Fn::sub, {x, parameter(b, call, zero, dtype, axis)}) : x;
}

/// Which inputs of a node are the two operands and their zero points.
struct Places {
  int x, x_zero, y, y_zero;
};
constexpr Places kOfIntegers{0, 2, 1, 3};
constexpr Places kOfLinear{0, 2, 3, 5};

Value sum_products(Builder& b, Call& call, const Places& at) {
  const DType dtype = is_float(b.dtype(call.tensor(at.x))) ? DType::float32 : DType::int32;
  const Value x = centred(b, call, at.x, at.x_zero, dtype, -2);
  return multiply_matrices(b, call.sizes, x, centred(b, call, at.y, at.y_zero, dtype, -1));
}

/// Convolutions take floats, and float64 holds the sums exactly.
Value sum_windows(Builder& b, Call& call, const Places& at) {
  const int rank = b.rank(call.tensor(at.y));
  const Value x = centred(b, call, at.x, at.x_zero, DType::float64, std::min(1 - rank, -1));
  const Value weight = centred(b, call, at.y, at.y_zero, DType::float64, std::min(-rank, -1));
  return b.cast(convolve(b, call, x, weight), DType::int32);
}

/// The operands' scales lie along those axes of the sums.
Operand requantize(Builder& b, Call& call, Value sums, int x_axis, int y_axis) {
  const Value both = call.sizes.apply(Fn::mul, {parameter(b, call, 1, DType::float32, x_axis),
                                                parameter(b, call, 4, DType::float32, y_axis)});
  const Value factor = b.div(both, parameter(b, call, 6, DType::float32, x_axis));
  const Value steps = call.sizes.apply(Fn::mul, {b.cast(sums, DType::float32), factor});
  return shift_and_round(b, steps, parameter(b, call, 7, DType::float32, x_axis),
                         element_of_input(b, call, 7));
}

const AtLoad kConverters([] {
  define({"QuantizeLinear"}, ">=10", quantize);
  define({"DequantizeLinear"}, ">=10", dequantize);
  define({"DynamicQuantizeLinear"}, ">=11", quantize_by_range);
  define({"MatMulInteger"}, ">=10",
         [](Builder& b, Call& call) { return sum_products(b, call, kOfIntegers); });
  define({"ConvInteger"}, ">=10",
         [](Builder& b, Call& call) { return sum_windows(b, call, kOfIntegers); });
  define({"QLinearMatMul"}, ">=10", [](Builder& b, Call& call) {
    return requantize(b, call, sum_products(b, call, kOfLinear), -2, -1);
  });
  define({"QLinearConv"}, ">=10", [](Builder& b, Call& call) {
    Value sums = sum_windows(b, call, kOfLinear);
    if (call.has(8)) sums = b.add(sums, by_channel(b, call.tensor(8), b.rank(sums)));
    return requantize(b, call, sums, -1, 1 - b.rank(sums));
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
