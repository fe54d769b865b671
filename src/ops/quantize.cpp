#include "ops/quantize.h"

#include <array>
#include <cmath>

#include "ir/elements.h"

namespace tensorkiln::ops {
namespace {

const AtLoad kDefinitions(define_ops<Quantize, Dequantize>);

void check_parameters(const Types& inputs, DType integers) {
  TK_RULE(is_byte(integers), "the integers must be int8 or uint8");
  const Shape& shape = inputs[0].shape;
  const Type& scale = inputs[1];
  Shape expected(scale.rank() == 0 ? 0 : shape.size(), 1);
  const std::optional<std::int64_t> axis = quantized_axis(scale.shape);
  if (axis && *axis < std::ssize(expected)) expected[*axis] = shape[*axis];
  TK_RULE(scale.dtype == DType::float32 && scale.shape == expected,
          "the scale must be float32, and vary along at most one axis");
  TK_RULE(inputs.size() == 2 || inputs[2] == (Type{integers, scale.shape}),
          "the zero point must be {}, in the scale's shape", integers);
}

void check_count(const Types& inputs) {
  TK_RULE(inputs.size() == 2 || inputs.size() == 3, "expected 2 or 3 inputs, got {}",
          inputs.size());
}

/// `function(element, scale, zero)` of each element.
template <class Function>
Tensor convert(const Tensors& inputs, DType dtype, Function function) {
  const Ints& sizes = inputs[0].sizes;
  Tensors tensors = map(inputs, [&](const Tensor& input) { return input.broadcast_to(sizes); });
  tensors.insert(tensors.begin(), Tensor::empty(dtype, sizes, inputs[0].order()));
  std::array<std::array<float, kRunLength>, 3> values{};
  for_each_run(tensors, [&](std::span<const Run> runs, std::int64_t count) {
    for (std::size_t i = 1; i < runs.size(); ++i) load(runs[i], count, values[i - 1].data());
    for (std::int64_t i = 0; i < count; ++i) {
      values[0][i] = function(values[0][i], values[1][i], values[2][i]);
    }
    store(values[0].data(), count, runs[0]);
  });
  return tensors[0];
}

}  // namespace

std::optional<std::int64_t> quantized_axis(const Shape& scale) {
  const auto found =
      std::find_if(scale.begin(), scale.end(), [](const Dim& size) { return size != 1; });
  return found == scale.end() ? std::nullopt : std::optional(found - scale.begin());
}

Type Quantize::infer(const Types& inputs) const {
  check_count(inputs);
  TK_RULE(inputs[0].dtype == DType::float32, "it takes float32");
  check_parameters(inputs, dtype);
  return {dtype, inputs[0].shape};
}

Tensor Quantize::evaluate(const Tensors& inputs) const {
  const float lowest = dtype == DType::int8 ? -128 : 0;
  return convert(inputs, dtype, [&](float x, float scale, float zero) {
    return std::clamp(std::nearbyint(x / scale) + zero, lowest, lowest + 255);
  });
}

Type Dequantize::infer(const Types& inputs) const {
  check_count(inputs);
  check_parameters(inputs, inputs[0].dtype);
  return {DType::float32, inputs[0].shape};
}

Tensor Dequantize::evaluate(const Tensors& inputs) const {
  return convert(inputs, DType::float32,
                 [](float q, float scale, float zero) { return (q - zero) * scale; });
}

}  // namespace tensorkiln::ops
