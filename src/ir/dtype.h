#pragma once

#include <array>
#include <cstdint>

#include "support/enums.h"
#include "tensorkiln/tensor.h"

namespace tensorkiln {

constexpr auto enum_names(DType) {
  return std::to_array<std::string_view>({"bool", "uint8", "uint16", "uint32", "uint64", "int8",
                                          "int16", "int32", "int64", "float16", "bfloat16",
                                          "float32", "float64"});
}

constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }
constexpr bool is_float(DType dtype) { return dtype >= DType::float16; }
constexpr bool is_signed(DType dtype) { return dtype >= DType::int8; }

/// The type that arithmetic on `dtype` is done in: half types only store.
constexpr DType compute_type(DType dtype) { return is_half(dtype) ? DType::float32 : dtype; }

inline std::int64_t bytes_of(DType dtype) { return static_cast<std::int64_t>(size_of(dtype)); }

/// "cpu" or "cuda:0".
std::string to_string(Device device);

}  // namespace tensorkiln
