#include "export/scope.h"
#include "ops/quantize.h"

namespace tensorkiln::onnx_export {
namespace {

/// A scale or a zero point as ONNX has it: a scalar, or a vector.
Wire parameter(Scope& s, Value value, const Shape& shape) {
  const Tensor* data = s.data(value);
  if (data == nullptr) return s.reshape(s.in(value), s.shape(value), shape);
  const Ints sizes = static_sizes(shape);
  return s.weight(
      value,
      data->dense(s.graph().type(value).dtype).restrided(sizes, {Shape(sizes.size(), 1), 0}));
}

/// The zero point is always written, since it is what gives the integers their type.
Wire convert(Scope& s, const Node& node, const std::string& type, DType integers) {
  const Value scale = node.inputs[1];
  const std::optional<std::int64_t> axis = ops::quantized_axis(s.shape(scale));
  StoredAttributes attributes;
  Shape shape;
  if (axis) {
    s.need(13, "a scale for each channel");
    attributes["axis"] = *axis;
    shape = {s.shape(scale)[*axis]};
  }
  Wires inputs{s.in(node.inputs[0]), parameter(s, scale, shape)};
  if (node.inputs.size() == 3) {
    inputs.push_back(parameter(s, node.inputs[2], shape));
  } else if (axis) {
    const Tensor zeros = Tensor::scalar(integers, 0.0).broadcast_to(static_sizes(shape));
    inputs.push_back(s.weight(scale, zeros.dense(integers)));
  } else {
    inputs.push_back(s.number(0, integers));
  }
  return s.op(type, inputs, attributes, s.graph().type(node.output()).dtype);
}

const AtLoad kEmitters([] {
  define(ops::Quantize::kName, ">=10", [](Scope& s, const Node& n) {
    return convert(s, n, "QuantizeLinear", n.op.as<ops::Quantize>()->dtype);
  });
  define(ops::Dequantize::kName, ">=10", [](Scope& s, const Node& n) {
    return convert(s, n, "DequantizeLinear", s.graph().type(n.inputs[0]).dtype);
  });
});

}  // namespace
}  // namespace tensorkiln::onnx_export
