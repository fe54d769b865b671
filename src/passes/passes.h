#pragma once

#include <map>

#include "ir/graph.h"
#include "support/log.h"

namespace tensorkiln {

/// A rewrite of the whole graph that keeps its meaning.
struct Pass {
  std::string_view name;
  std::function<Graph(const Graph&)> run;
};

/// Runs the passes in order. It verifies each result, and logs those that differ at debug level.
Graph run_passes(Graph graph, const std::vector<Pass>& passes, const Log& log);

/// By origin, the precision that a call has whatever the rest of the model's is.
using Pins = std::map<std::int64_t, DType>;

/// Everything that does not depend on the target. The result is what an engine file stores.
/// `precision` replaces the model's own.
Graph optimize(Graph graph, std::optional<DType> precision, const Log& log, bool strict_nan = false,
               const Pins& pins = {});

/// The passes of `optimize` that follow `assign_precision`. They leave bodies alone, which get them
/// when they are planned, once their constants have moved in.
Graph simplify(Graph graph, const Log& log, bool strict_nan = true);

/// Turns half types into float32 values with a half precision. Later passes then fold in float32,
/// and a fused kernel rounds once, where it stores.
Graph assign_precision(const Graph& graph, std::optional<DType> precision, const Pins& pins = {});

/// Removes operators that give back their input, and joins consecutive views.
Graph remove_no_ops(const Graph& graph);

/// Evaluates what depends on no input.
Graph fold_constants(const Graph& graph);

/// Computes each distinct expression once.
Graph merge_duplicates(const Graph& graph);

/// Makes a constant the second operand of a sum or a product, where other passes look for it.
Graph put_constants_last(const Graph& graph);

/// Gives a GELU the one form that the front ends give it.
Graph raise_gelu(const Graph& graph);

/// Replaces a spelled-out standardisation, softmax or log-softmax by the composite.
Graph raise_norms(const Graph& graph);

/// Replaces a softmax between two matmuls by the composite. Like any fused product, that gives the
/// same result for finite queries and keys only.
Graph raise_attention(const Graph& graph);

/// Moves a constant scale and shift, which is what an inference norm is, into the weights and bias
/// of the convolution or matmul before it.
Graph fold_norms(const Graph& graph);

/// Makes a concatenation that extends an earlier one start from that one's result, so that a
/// growing list of features is a single buffer.
Graph chain_concats(const Graph& graph);

/// Computes only the rows that are read, as for a class token or a sequence's last logits.
Graph hoist_slices(const Graph& graph);

/// Moves reshapes and transposes to where they cost no copy and keep nothing from being fused.
Graph hoist_views(const Graph& graph);

/// Does the arithmetic on a transposed matmul before the transpose, where it can be fused.
Graph sink_transposes(const Graph& graph);

/// Makes one matmul of those that project the same input, as attention's Q, K and V do.
Graph merge_products(const Graph& graph);

/// Replaces composites by their spelling in primitives, except those that the target has a kernel
/// for.
Graph spell_composites(const Graph& graph, bool (*has_kernel)(const Graph&, const Node&));

Graph remove_dead_code(const Graph& graph);

/// Stores the weights of half-precision products in that precision, and keeps a product in float32
/// if its weights do not fit.
Graph narrow_weights(const Graph& graph);

/// Pads the input channels of half-precision and INT8 convolutions with zeros to the 16 bytes that
/// tensor cores need. A strided first layer gets there by taking pixels in pairs, with less waste.
Graph align_channels(const Graph& graph);

}  // namespace tensorkiln
