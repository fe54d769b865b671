// Products, pools and norms, with the arithmetic that ONNX's operators for them include.

#include "export/scope.h"
#include "frontends/common/grid_sample.h"
#include "ir/magnitudes.h"
#include "ops/composite.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "passes/patterns.h"

namespace tensorkiln::onnx_export {
namespace {

using ops::Fn;

constexpr double kLargestHalf = 65504;

/// Few runtimes multiply in bfloat16, so it is only written for those that say so.
DType product_type(const Scope& s, const Node& node) {
  const DType dtype = s.graph().type(node.output()).dtype;
  // Runtimes know an integer product by the DequantizeLinear nodes right before it.
  const Node* weights = s.graph().producer(node.inputs[1]);
  if (weights != nullptr && weights->op.is<ops::Dequantize>()) return dtype;
  const DType precision = node.provenance.precision;
  const bool has = precision == DType::float16 || s.dialect().halves.contains(precision);
  return dtype == DType::float32 && has ? precision : dtype;
}

Wire operand(Scope& s, Value x, DType dtype) {
  const Tensor* data = s.data(x);
  if (data == nullptr || !is_half(dtype)) return carried(s, s.cast(s.in(x), dtype));
  return s.weight(x, data->dtype == dtype ? *data : data->clone(dtype));
}

StoredAttributes attributes_of(const ops::Window& window) {
  Ints pads = window.pad_before;
  pads.insert(pads.end(), window.pad_after.begin(), window.pad_after.end());
  StoredAttributes result{
      {"kernel_shape", window.size}, {"strides", window.stride}, {"pads", pads}};
  if (!all_equal(window.dilation, 1)) result["dilations"] = window.dilation;
  return result;
}

Wire write_product(Scope& s, const Node& node, std::optional<Wire> bias = {}) {
  const DType dtype = product_type(s, node);
  Wires inputs = map(node.inputs, [&](Value x) { return operand(s, x, dtype); });
  if (bias) inputs.push_back(*bias);
  const auto* conv = node.op.as<ops::Conv>();
  if (conv == nullptr) return s.op(bias ? "Gemm" : "MatMul", inputs);
  StoredAttributes attributes = attributes_of(conv->window);
  attributes["group"] = conv->groups;
  return s.op("Conv", inputs, attributes);
}

Wire pool(Scope& s, const Node& node) {
  const auto& op = *node.op.as<ops::Pool>();
  const bool is_max = op.kind == ops::Pooling::max;
  StoredAttributes attributes = attributes_of(op.window);
  if (attributes.contains("dilations")) s.need(is_max ? 10 : 19, "a dilated pool");
  if (op.ceil_mode) attributes["ceil_mode"] = std::int64_t{1};
  if (op.kind == ops::Pooling::padded_mean) attributes["count_include_pad"] = std::int64_t{1};
  return s.op(is_max ? "MaxPool" : "AveragePool", {s.in(node.inputs[0])}, attributes);
}

Shape normalised_shape(const Scope& s, const Node& node) {
  return pick(s.shape(node.output()), node.op.as<ops::Normalize>()->axes);
}

Wire layer_norm(Scope& s, const Node& node, Wires factors) {
  const auto& op = *node.op.as<ops::Normalize>();
  factors.insert(factors.begin(), s.in(node.inputs[0]));
  return s.op("LayerNormalization", factors, {{"axis", op.axes[0]}, {"epsilon", op.epsilon}});
}

Wire normalize(Scope& s, const Node& node) {
  const auto& op = *node.op.as<ops::Normalize>();
  if (op.kind == ops::Normalization::standard) {
    const Wire ones = s.expand(s.number(1, DType::float32), {}, normalised_shape(s, node));
    return layer_norm(s, node, {ones});
  }
  return s.op(op.kind == ops::Normalization::softmax ? "Softmax" : "LogSoftmax",
              {s.in(node.inputs[0])}, {{"axis", op.axes[0]}});
}

/// The node that computes the first operand of `node`, if nothing else reads that and the second
/// is a constant that leaves its shape alone.
const Node* before_constant(const Scope& s, const Node& node, Fn fn) {
  if (!is_function(node.op, fn) || s.data(node.inputs[1]) == nullptr) return nullptr;
  const Value x = node.inputs[0];
  const bool fits =
      s.is_used_once(x) && s.data(x) == nullptr && s.shape(x) == s.shape(node.output());
  return fits ? s.graph().producer(x) : nullptr;
}

std::optional<Wire> product_with_bias(Scope& s, const Node& add) {
  const Node* layer = before_constant(s, add, Fn::add);
  if (layer == nullptr) return std::nullopt;
  const Type& type = s.graph().type(add.output());
  const bool is_gemm = layer->op.is<ops::MatMul>() && type.rank() == 2 && is_float(type.dtype);
  if (!is_gemm && !layer->op.is<ops::Conv>()) return std::nullopt;
  const Tensor& bias = *s.data(add.inputs[1]);
  const std::int64_t axis = bias.rank() - (type.rank() - 1);
  if (axis < 0 || bias.elements() != type.shape[1] || bias.sizes[axis] != bias.elements()) {
    return std::nullopt;
  }
  // A bias may be too large for the half type, where the product's results are not.
  const DType dtype = product_type(s, *layer);
  if (dtype == DType::float16 && magnitudes_of(bias).largest_finite > kLargestHalf)
    return std::nullopt;
  Tensor vector = bias.dense(dtype);
  vector.sizes = {bias.elements()};
  vector.strides = {1};
  return write_product(s, *layer, s.weight(add.inputs[1], vector));
}

std::optional<Wire> norm_with_factors(Scope& s, const Node& last) {
  const Node* before_shift = before_constant(s, last, Fn::add);
  const Node& scaling = before_shift != nullptr ? *before_shift : last;
  const Node* norm = before_constant(s, scaling, Fn::mul);
  const auto* op = norm != nullptr ? norm->op.as<ops::Normalize>() : nullptr;
  if (op == nullptr || op->kind != ops::Normalization::standard) return std::nullopt;
  Values factors{scaling.inputs[1]};
  if (before_shift != nullptr) factors.push_back(last.inputs[1]);
  if (any_of(factors, [&](Value x) { return s.shape(x) != normalised_shape(s, *norm); })) return {};
  return layer_norm(s, *norm, map(factors, [&](Value x) { return s.in(x); }));
}

Wire sample_grid(Scope& s, const Node& node) {
  const auto& op = *node.op.as<frontends::GridSample>();
  const std::string prefix = s.opset() < 20 ? "bi" : "";
  const std::string mode =
      op.degree == 0 ? "nearest" : prefix + (op.degree == 1 ? "linear" : "cubic");
  return s.op("GridSample", {s.in(node.inputs[0]), s.in(node.inputs[1])},
              {{"mode", mode},
               {"padding_mode", std::string(enum_name(op.outside))},
               {"align_corners", std::int64_t{op.align_corners}}});
}

const AtLoad kEmitters([] {
  define(frontends::GridSample::kName, ">=16", sample_grid);
  for (const std::string_view name : {ops::Conv::kName, ops::MatMul::kName}) {
    define(name, ">=9", [](Scope& s, const Node& n) { return write_product(s, n); });
  }
  define(ops::Pool::kName, ">=9", pool);
  define(ops::Normalize::kName, ">=9", normalize);
});

}  // namespace

bool stays_in_half(Scope& s, const Node& node) {
  const DType half = node.provenance.precision;
  const Op& op = node.op;
  const auto* pool = op.as<ops::Pool>();
  const bool is_safe = op.is_view() || op.is<ops::Concat>() || is_function(op, Fn::add) ||
                       is_function(op, Fn::min) || is_function(op, Fn::max) ||
                       (pool != nullptr && pool->kind == ops::Pooling::max);
  if (!is_safe || !s.dialect().halves.contains(half)) return false;
  return all_of(node.inputs, [&](Value x) {
    if (s.graph().type(x).dtype != DType::float32) return false;
    if (const Tensor* data = s.data(x)) return magnitudes_of(*data).largest_finite <= kLargestHalf;
    const Wire* narrow = s.before_widening(s.in(x));
    return narrow != nullptr && narrow->dtype == half;
  });
}

std::optional<Wire> write_layer(Scope& s, const Node& last) {
  const std::optional<Gelu> gelu = find_gelu(s.graph(), last);
  if (gelu && s.dialect().has("Gelu", 20) && s.graph().type(gelu->input).dtype == DType::float32) {
    return s.op("Gelu", {s.in(gelu->input)},
                {{"approximate", std::string(gelu->by_tanh ? "tanh" : "none")}});
  }
  if (std::optional<Wire> layer = product_with_bias(s, last)) return layer;
  return norm_with_factors(s, last);
}

}  // namespace tensorkiln::onnx_export
