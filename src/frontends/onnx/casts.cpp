#include "frontends/onnx/casts.h"

#include <cmath>
#include <numbers>

#include "frontends/onnx/special_values.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Fn;

/// The exponent of a float64 that is not negative, held between the limits. Just below a power of
/// two the logarithm may round up, so its answer is checked.
Value exponent_of(Builder& b, Value size, double least, double most) {
  const Value logarithm = b.div(b.apply(Fn::log, {size}), std::numbers::ln2);
  const Value nearest = clamp(b, b.apply(Fn::round, {logarithm}), least, most);
  const Value is_above = b.less(size, b.apply(Fn::pow, {2.0, nearest}));
  return b.max(b.sub(nearest, b.cast(is_above, DType::float64)), least);
}

Value round_to_minifloat(Builder& b, Value x, const Minifloat& format, bool saturates) {
  const double limit = format.largest * (saturates ? 1 : 2);
  x = clamp(b, b.cast(x, DType::float64), -limit, limit);
  const Value exponent = exponent_of(b, b.apply(Fn::abs, {x}), 1 - format.bias, 64);
  const Value step =
      b.apply(Fn::pow, {2.0, b.sub(exponent, static_cast<double>(format.mantissa_bits))});
  const Value rounded = b.mul(b.apply(Fn::round, {b.div(x, step)}), step);
  if (saturates) return rounded;
  return b.select(b.less(format.largest, b.apply(Fn::abs, {rounded})),
                  b.mul(rounded, format.has_infinity ? kInfinity : kNan), rounded);
}

Operand cast_to(Builder& b, Call& call, Element element) {
  call.ignore({"round_mode"});  // Only for float8e8m0.
  const bool saturates = call.flag("saturate", true);
  const Value x = call.tensor(0);
  const std::optional<DType> holder = holder_of(element);
  TK_REQUIRE(UnsupportedError, holder && element != Element::float8e8m0,
             "a cast to {} is not supported", element);
  if (!is_narrow(element)) return {b.cast(x, *holder)};
  if (is_float(*holder)) return round_to(b, x, element, saturates);
  const auto [least, most] = range_of(element);
  const Value offset = b.sub(b.cast(x, DType::int64), least);
  const Value wrapped = b.add(b.apply(Fn::bit_and, {offset, most - least}), least);
  return {b.cast(wrapped, *holder), std::nullopt, element};
}

/// The fields of an IEEE type.
struct Encoding {
  explicit Encoding(DType dtype)
      : bits(8 * static_cast<int>(size_of(dtype))),
        mantissa(dtype == DType::float64   ? 52
                 : dtype == DType::float32 ? 23
                 : dtype == DType::float16 ? 10
                                           : 7),
        bias(std::ldexp(1.0, bits - mantissa - 2) - 1),
        unit(std::ldexp(1.0, mantissa)) {}

  int bits;
  int mantissa;
  double bias;
  double unit;
};

/// The bits as an int64. Every NaN gives the quiet one with no payload.
Value encode(Builder& b, Value given) {
  const Encoding format(b.dtype(given));
  const Value x = b.cast(given, DType::float64);
  const Value size = b.apply(Fn::abs, {x});
  const Value exponent = exponent_of(b, size, 1 - format.bias, format.bias);
  const Value digits = b.mul(b.div(size, b.apply(Fn::pow, {2.0, exponent})), format.unit);
  // The leading digit carries into the exponent's field.
  const Value field = b.mul(b.cast(b.add(exponent, format.bias - 1), DType::int64), format.unit);
  const double top = (2 * format.bias + 1) * format.unit;
  Value bits = b.select(b.equal(size, kInfinity), top, b.add(field, b.cast(digits, DType::int64)));
  bits = b.select(is_nan(b, x), top + format.unit / 2, bits);
  const Value is_negative = b.less(b.min(x, b.div(1.0, x)), 0.0);
  return b.select(is_negative, b.add(bits, -std::ldexp(1.0, format.bits - 1)), bits);
}

Value decode(Builder& b, Value bits, DType dtype) {
  const Encoding format(dtype);
  const auto field = [&](int shift, double mask) {
    const Value shifted = b.apply(Fn::shift_right, {bits, static_cast<double>(shift)});
    return b.cast(b.apply(Fn::bit_and, {shifted, mask}), DType::float64);
  };
  const Value exponent = field(format.mantissa, 2 * format.bias + 1);
  const Value fraction = b.div(field(0, format.unit - 1), format.unit);
  const Value power = b.apply(Fn::pow, {2.0, b.sub(b.max(exponent, 1.0), format.bias)});
  const Value special = b.select(b.equal(fraction, 0.0), b.scalar(kInfinity, DType::float64), kNan);
  const Value size = b.select(b.equal(exponent, 2 * format.bias + 1), special,
                              b.mul(b.add(fraction, b.min(exponent, 1.0)), power));
  return b.cast(b.mul(size, b.sub(1.0, b.mul(field(format.bits - 1, 1), 2.0))), dtype);
}

Value bit_cast(Builder& b, Call& call) {
  TK_REQUIRE(UnsupportedError, !call.any(0).narrow, "it does not take {}", *call.any(0).narrow);
  const Value x = call.tensor(0);
  const DType to = call.type("to");
  TK_RULE(size_of(to) == size_of(b.dtype(x)), "{} and {} differ in width", b.dtype(x), to);
  if (to == b.dtype(x)) return x;
  const Value bits = is_float(b.dtype(x)) ? encode(b, x) : b.cast(x, DType::int64);
  return is_float(to) ? decode(b, bits, to) : b.cast(bits, to);
}

const AtLoad kConverters([] {
  define({"Cast"}, ">=6", [](Builder& b, Call& call) {
    return cast_to(b, call, element_numbered(call.integer("to")));
  });
  define({"CastLike"}, ">=15", [](Builder& b, Call& call) {
    return cast_to(b, call, call.any(1).narrow.value_or(element_of(b.dtype(call.tensor(1)))));
  });
  define({"BitCast"}, ">=26", bit_cast);
});

}  // namespace

std::pair<double, double> range_of(Element element) {
  const double count = std::ldexp(1.0, bits_of(element));
  const double least = is_signed(holder_of(element).value()) ? -count / 2 : 0;
  return {least, least + count - 1};
}

Operand round_to(Builder& b, Value x, Element element, bool saturates) {
  const std::optional<DType> holder = holder_of(element);
  const std::optional<Minifloat> format = minifloat_of(element);
  TK_REQUIRE(UnsupportedError, format || (holder && !is_float(*holder) && bits_of(element) <= 32),
             "rounding to {} is not supported", element);
  const auto narrow = is_narrow(element) ? std::optional(element) : std::nullopt;
  if (format) {
    // A 4-bit float has no code for what overflows.
    const Value rounded = round_to_minifloat(b, x, *format, saturates || bits_of(element) < 8);
    return {b.cast(rounded, *holder), std::nullopt, narrow};
  }
  if (bits_of(element) > 16) x = b.cast(x, DType::float64);
  const auto [least, most] = range_of(element);
  return {b.cast(clamp(b, b.apply(Fn::round, {x}), least, most), *holder), std::nullopt, narrow};
}

}  // namespace tensorkiln::frontends::onnx
