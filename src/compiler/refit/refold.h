#pragma once

#include "compiler/refit/matching.h"
#include "ir/graph.h"

namespace tensorkiln::refit {

/// An optimised graph with copies of these weights, and all that was folded from them computed
/// again. A weight that is not among them keeps its value. Throws InputError if one has another
/// type, if a recipe needs one that is absent, or if a layer's weights are no longer finite.
Graph refold(const Graph& graph, const Weights& weights);

/// Whether the node reads integers that `quantize_layers` made of an activation.
bool is_calibrated(const Graph& graph, const Node& node);

/// Undoes `quantize_layers`, and gives the layers the precision int8 again. Their weights are left
/// for `refold`.
Graph without_calibration(const Graph& graph);

}  // namespace tensorkiln::refit
