#pragma once

#include <set>
#include <vector>

#include "ir/graph.h"

namespace tensorkiln::tensorrt {

/// The nodes that need all 64 bits of integers that come from outside. Indices and masks do not:
/// clamped to 32 bits, they still select and compare as before.
std::set<const Node*> find_wide_arithmetic(const Graph& model);

/// Those that make real numbers of an int64 input. For a mask that is exact in 32 bits too, but not
/// for such as a time in milliseconds.
std::vector<const Node*> find_casts_of_wide_inputs(const Graph& model);

}  // namespace tensorkiln::tensorrt
