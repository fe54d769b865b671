#include "frontends/onnx/element.h"

#include <cmath>
#include <limits>

#include "ir/elements.h"

#include "frontends/onnx/special_values.h"

namespace tensorkiln::frontends::onnx {
namespace {

double decode(Element element, int code) {
  const int sign_bit = 1 << (bits_of(element) - 1);
  if (element == Element::float8e8m0) return code == 255 ? kNan : std::ldexp(1.0, code - 127);
  const std::optional<Minifloat> format = minifloat_of(element);
  if (!format) return holder_of(element) == DType::int8 ? (code ^ sign_bit) - sign_bit : code;

  if (code == sign_bit && !format->has_negative_zero) return kNan;
  const int unit = 1 << format->mantissa_bits;
  const int exponent = code % sign_bit / unit;
  double magnitude = std::ldexp(code % unit + (exponent > 0 ? unit : 0),
                                std::max(exponent, 1) - format->bias - format->mantissa_bits);
  if (magnitude > format->largest) {
    const bool is_infinite = format->has_infinity && code % unit == 0;
    magnitude = is_infinite ? std::numeric_limits<double>::infinity() : kNan;
  }
  return code >= sign_bit ? -magnitude : magnitude;
}

}  // namespace

Element element_numbered(std::int64_t number) {
  const bool known = number >= 0 && number < static_cast<std::int64_t>(Element::unknown);
  return known ? static_cast<Element>(number) : Element::unknown;
}

Element element_of(DType dtype) { return parse_enum<Element>(enum_name(dtype), "a type"); }

std::optional<DType> holder_of(Element element) {
  if (element == Element::int4 || element == Element::int2) return DType::int8;
  if (element == Element::uint4 || element == Element::uint2) return DType::uint8;
  if (is_narrow(element)) return element == Element::float8e8m0 ? DType::bfloat16 : DType::float16;
  if (!contains(enum_names(DType{}), enum_name(element))) return std::nullopt;
  return parse_enum<DType>(enum_name(element), "a type");
}

int bits_of(Element element) {
  if (element == Element::int2 || element == Element::uint2) return 2;
  if (element >= Element::uint4 && element <= Element::float4e2m1) return 4;
  return is_narrow(element) ? 8 : 8 * static_cast<int>(size_of(holder_of(element).value()));
}

std::optional<Minifloat> minifloat_of(Element element) {
  switch (element) {
    case Element::float8e4m3fn: return Minifloat{3, 7, 448, false, true};
    case Element::float8e4m3fnuz: return Minifloat{3, 8, 240, false, false};
    case Element::float8e5m2: return Minifloat{2, 15, 57344, true, true};
    case Element::float8e5m2fnuz: return Minifloat{2, 16, 57344, false, false};
    case Element::float4e2m1: return Minifloat{1, 1, 6, false, true};
    default: return std::nullopt;
  }
}

Tensor unpack(Element element, std::string_view bytes, const Ints& sizes) {
  const int bits = bits_of(element);
  std::array<double, 256> numbers{};
  for (int code = 0; code < 1 << bits; ++code) numbers[code] = decode(element, code);

  Tensor result = Tensor::empty(holder_of(element).value(), sizes);
  std::int64_t bit = 0;
  for_each_run({result}, [&](std::span<const Run> runs, std::int64_t count) {
    std::array<double, kRunLength> run{};
    for (std::int64_t i = 0; i < count; ++i, bit += bits) {
      run[i] = numbers[(static_cast<std::uint8_t>(bytes[bit / 8]) >> (bit % 8)) % (1 << bits)];
    }
    store(run.data(), count, runs[0]);
  });
  return result;
}

}  // namespace tensorkiln::frontends::onnx
