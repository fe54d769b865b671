#pragma once

// The values of a graph's symbols, read from tensors that are known to fit it.

#include "ir/graph.h"

namespace tensorkiln::verification {

/// Gives the symbols of `type` that have no value those that `sizes` imply.
void bind_sizes(const Type& type, const Ints& sizes, Bindings& bindings);
Bindings bind_inputs(const Graph& graph, const Tensors& inputs);
bool is_bound(const Shape& shape, const Bindings& bindings);

}  // namespace tensorkiln::verification
