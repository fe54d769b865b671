#pragma once

#include <optional>

#include "ir/tensor.h"

namespace tensorkiln::frontends::onnx {

/// ONNX's types of element, by their numbers in the schema.
enum class Element : std::uint8_t {
  // clang-format off
  undefined, float32, uint8, int8, uint16, int16, int32, int64, string, boolean, float16, float64,
  uint32, uint64, complex64, complex128, bfloat16, float8e4m3fn, float8e4m3fnuz, float8e5m2,
  float8e5m2fnuz, uint4, int4, float4e2m1, float8e8m0, uint2, int2, unknown,
  // clang-format on
};

constexpr auto enum_names(Element) {
  // clang-format off
  return std::to_array<std::string_view>({
      "undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool",
      "float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16",
      "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4", "int4",
      "float4e2m1", "float8e8m0", "uint2", "int2", "unknown"});
  // clang-format on
}

Element element_numbered(std::int64_t number);
Element element_of(DType dtype);

/// Whether it is a number of at most 8 bits that no DType is. Inside a model it is held in a wider
/// type; it cannot be an input or an output.
constexpr bool is_narrow(Element element) {
  return element >= Element::float8e4m3fn && element <= Element::int2;
}

/// The type that holds the element exactly, if any does.
std::optional<DType> holder_of(Element element);
/// In a file.
int bits_of(Element element);

/// A floating-point format of at most 8 bits.
struct Minifloat {
  int mantissa_bits;
  int bias;
  double largest;
  bool has_infinity;
  bool has_negative_zero;
};
std::optional<Minifloat> minifloat_of(Element element);

/// Narrow elements, as a file packs them, in their holder.
Tensor unpack(Element element, std::string_view bytes, const Ints& sizes);

}  // namespace tensorkiln::frontends::onnx
