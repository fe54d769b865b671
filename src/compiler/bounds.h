#pragma once

#include "ir/graph.h"

namespace tensorkiln {

/// Adds what keeps kernels inside their tensors. Shape rules have only tried it at the tuned sizes,
/// and what a model asserts may involve a size that is found later.
void assume_bounds(const Graph& graph, std::vector<Assumption>& assumptions);

}  // namespace tensorkiln
