#pragma once

#include "plan/fuse.h"

namespace tensorkiln {

/// By value id, whether a stored value must stay in float32 although its node has a half precision.
/// The activations of a network fit a half type; squares, masks, counts and statistics need not.
std::vector<bool> find_full_range_values(const Graph& graph, const std::vector<Group>& groups);

}  // namespace tensorkiln
