#pragma once

// INT8. `quantize_layers` writes Quantize and Dequantize nodes around ordinary products, which is
// also how a quantized ONNX model arrives, and what an engine file stores. `lower_quantized` turns
// those into integer products.

#include <map>

#include "ops/builder.h"
#include "support/log.h"

namespace tensorkiln {

/// The activations whose magnitudes `quantize_layers` needs to know.
Values find_values_to_calibrate(const Graph& graph);

/// Quantizes the convolutions and matmuls that have the precision int8 and constant weights: the
/// weights by channel, and the activations as a whole, up to their `limits`. Both are symmetric.
Graph quantize_layers(const Graph& graph, const std::map<Value, double>& limits);

/// Gives another precision to the nodes that have int8, also in bodies.
Graph replace_int8_precision(const Graph& graph, DType precision);

/// Leaves no Quantize or Dequantize. Afterwards the precision int8 marks the products and max pools
/// that run on integers, and the casts through which they read those where they lie.
Graph lower_quantized(Graph graph, const Log& log);

// The passes of `lower_quantized`, in their order.

/// Shifts uint8 to int8, and drops zero points that are then 0.
Graph sign_quantized(const Graph& graph);

/// Runs views, pads, concatenations and max pools on the integers, before they are dequantized.
Graph sink_dequantize(const Graph& graph);

/// Makes a product of dequantized operands a scaled product of the integers.
Graph multiply_integers(const Graph& graph);

/// Spells Dequantize in primitives, anew for each function that reads it, into which it then fuses.
Graph spell_dequantize(const Graph& graph);

/// Spells Quantize in primitives. Its scale joins the constants before it where it can.
Graph spell_quantize(const Graph& graph);

/// The known scale and zero point of a whole tensor.
struct Grid {
  double scale = 1;
  double zero = 0;

  bool operator==(const Grid&) const = default;
};

/// That of a Quantize or Dequantize node, if it has one with a positive scale.
std::optional<Grid> find_grid(const Graph& graph, const Node& node);

/// A float32 constant that is no literal, so that layers which differ only in it share their code.
Value scale_constant(Builder& builder, double scale);

/// Applies an operator to int8 values as they lie. The result is float32.
Value apply_to_integers(Builder& builder, const Op& op, const Values& integers);

}  // namespace tensorkiln
