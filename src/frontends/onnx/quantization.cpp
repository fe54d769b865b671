#include "frontends/onnx/quantization.h"

#include "frontends/common/indexing.h"
#include "frontends/onnx/casts.h"
#include "frontends/onnx/products.h"
#include "frontends/onnx/windows.h"
#include "ops/quantize.h"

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

/// Whether the input is a scale that integer kernels can use, with its zero point after it.
bool is_fixed_scale(Builder& b, Call& call, int scale) {
  const auto is_fixed = [&](int input) {
    return !call.any(input).narrow && b.graph().is_constant(call.tensor(input)) &&
           b.rank(call.tensor(input)) <= 1;
  };
  return is_fixed(scale) && b.dtype(call.tensor(scale)) == DType::float32 &&
         (!call.has(scale + 1) ||
          (is_fixed(scale + 1) && ops::is_byte(b.dtype(call.tensor(scale + 1)))));
}

/// Whether the input holds 8-bit integers, with such a scale after it.
bool has_fixed_scale(Builder& b, Call& call, int input) {
  return !call.any(input).narrow && ops::is_byte(b.dtype(call.tensor(input))) &&
         is_fixed_scale(b, call, input + 1);
}

/// The operands of a Quantize or a Dequantize of `x`.
Values with_parameters(Builder& b, Call& call, Value x, int scale, std::int64_t axis) {
  Values given{call.operand(scale, DType::float32)};
  if (call.has(scale + 1)) given.push_back(call.tensor(scale + 1));
  const bool by_axis = any_of(given, [&](Value v) { return b.type(v).elements() != 1; });
  Values inputs{x};
  for (Value each : given) {
    if (by_axis) {
      const Value vector = b.reshape(each, {b.type(each).elements()});
      each = along(b, b.broadcast(vector, {b.size(x, axis)}), b.wrap_axis(x, axis), b.rank(x));
    }
    inputs.push_back(by_axis ? each : b.reshape(each, {}));
  }
  return inputs;
}

/// Whether a QuantizeLinear or DequantizeLinear of `x` has one scale, or one for each place along
/// an axis of fixed size.
bool has_plain_axis(Builder& b, Call& call, Value x) {
  const std::int64_t axis = call.integer("axis", 1);
  return call.integer("block_size", 0) == 0 &&
         (b.type(call.tensor(1)).elements() == 1 || b.size(x, axis).is_static());
}

Operand quantize(Builder& b, Call& call) {
  const Element asked = element_numbered(call.integer("output_dtype", 0));
  const Element element = call.has(2)                   ? element_of_input(b, call, 2)
                          : asked != Element::undefined ? asked
                                                        : Element::uint8;
  const Value x = call.operand(0, DType::float32);
  const bool gives_bytes = element == Element::uint8 || element == Element::int8;
  if (gives_bytes && is_fixed_scale(b, call, 1) && has_plain_axis(b, call, x) &&
      call.type("precision", DType::float32) == DType::float32) {
    call.ignore({"saturate"});
    const DType dtype = element == Element::int8 ? DType::int8 : DType::uint8;
    return {write_quantized(b, call, x, 1, dtype, call.integer("axis", 1))};
  }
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
  if (has_fixed_scale(b, call, 0) && has_plain_axis(b, call, given)) {
    return b.cast(read_quantized(b, call, 0, call.integer("axis", 1)), result);
  }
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

/// Whether a QLinearConv or a QLinearMatMul is a layer: constant weights, and one scale for each of
/// its input and its result.
bool is_layer(Builder& b, Call& call) {
  const auto is_single = [&](int input) { return b.type(call.tensor(input)).elements() == 1; };
  return has_fixed_scale(b, call, 0) && has_fixed_scale(b, call, 3) && is_fixed_scale(b, call, 6) &&
         b.graph().is_constant(call.tensor(3)) && all_of(Ints{1, 2, 6, 7}, is_single);
}

Operand linear_matmul(Builder& b, Call& call) {
  if (!is_layer(b, call) || b.rank(call.tensor(3)) != 2) {
    return requantize(b, call, sum_products(b, call, kOfLinear), -2, -1);
  }
  const Value x = read_quantized(b, call, 0);
  const Value sums = multiply_matrices(b, call.sizes, x, read_quantized(b, call, 3, 1));
  return {write_quantized(b, call, sums, 6, DType::uint8)};
}

Operand linear_conv(Builder& b, Call& call) {
  if (!is_layer(b, call)) {
    Value sums = sum_windows(b, call, kOfLinear);
    if (call.has(8)) sums = b.add(sums, by_channel(b, call.tensor(8), b.rank(sums)));
    return requantize(b, call, sums, -1, 1 - b.rank(sums));
  }
  const Value x = read_quantized(b, call, 0);
  Value sums = convolve(b, call, x, read_quantized(b, call, 3));
  if (call.has(8)) {
    sums = b.add(sums, by_channel(b, read_quantized_bias(b, call, 8, 1, 4), b.rank(sums)));
  }
  return {write_quantized(b, call, sums, 6, DType::uint8)};
}

const AtLoad kConverters([] {
  define({"QuantizeLinear"}, ">=10", quantize);
  define({"DequantizeLinear"}, ">=10", dequantize);
  define({"DynamicQuantizeLinear"}, ">=11", quantize_by_range);
  define({"MatMulInteger"}, ">=10",
         [](Builder& b, Call& call) { return sum_products(b, call, kOfIntegers); });
  define({"ConvInteger"}, ">=10",
         [](Builder& b, Call& call) { return sum_windows(b, call, kOfIntegers); });
  define({"QLinearMatMul"}, ">=10", linear_matmul);
  define({"QLinearConv"}, ">=10", linear_conv);
});

}  // namespace

Value read_quantized(Builder& b, Call& call, int input, std::int64_t axis) {
  return b.emit(ops::Dequantize{}, with_parameters(b, call, call.tensor(input), input + 1, axis));
}

Value write_quantized(Builder& b, Call& call, Value x, int scale, DType otherwise,
                      std::int64_t axis) {
  const DType dtype = call.has(scale + 1) ? b.dtype(call.tensor(scale + 1)) : otherwise;
  return b.emit(ops::Quantize{dtype}, with_parameters(b, call, x, scale, axis));
}

Value read_quantized_bias(Builder& b, Call& call, int bias, int x_scale, int weight_scale) {
  const Value unit =
      b.mul(call.operand(x_scale, DType::float32), call.operand(weight_scale, DType::float32));
  return b.mul(call.operand(bias, DType::float32), unit);
}

}  // namespace tensorkiln::frontends::onnx
