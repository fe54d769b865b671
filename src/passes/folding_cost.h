#pragma once

#include "ir/graph.h"

namespace tensorkiln {

/// A few bytes of a file can ask for constants that take any memory and time to compute. This
/// throws UnsupportedError for those, before any is computed. `nodes` are in the order of folding,
/// and `readers` tells by value how often its data will be read.
void check_folding_cost(const Graph& graph, const std::vector<const Node*>& nodes,
                        std::vector<int> readers);

}  // namespace tensorkiln
