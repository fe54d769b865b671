#pragma once

#include <functional>

#include "ir/graph.h"

namespace tensorkiln {

/// `evaluate`, where `visit` sees and may change each value that the graph reads or computes.
Tensors replay(const Graph& graph, const Tensors& inputs, const Bindings& bindings,
               const std::function<void(Value, Tensor&)>& visit);

}  // namespace tensorkiln
