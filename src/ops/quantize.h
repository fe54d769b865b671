#pragma once

// The passage between real numbers and 8-bit integers. Both operators take a tensor, a float32
// scale and perhaps a zero point of the integers' type. Those two have one shape: that of a scalar,
// or one with the tensor's rank that varies along a single axis.

#include "ir/op.h"

namespace tensorkiln::ops {

/// `round(x / scale) + zero`, with ties to even, clamped to the range of `dtype`.
struct Quantize {
  static constexpr std::string_view kName = "quantize";
  DType dtype = DType::int8;  ///< Or uint8.

  void fields(auto& field) { field("dtype", dtype); }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
};

/// `(q - zero) * scale`, as float32. It is never folded, so quantized weights stay integers.
struct Dequantize {
  static constexpr std::string_view kName = "dequantize";
  static constexpr bool kIsNeverFolded = true;

  void fields(auto&) {}
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
};

constexpr bool is_byte(DType dtype) { return dtype == DType::int8 || dtype == DType::uint8; }

/// The axis along which a scale of this shape varies, if it has more than one element.
std::optional<std::int64_t> quantized_axis(const Shape& scale);

}  // namespace tensorkiln::ops
