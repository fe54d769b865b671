#pragma once

#include <set>

#include "ir/graph.h"

namespace tensorkiln::tensorrt {

/// The nodes that need all 64 bits of integers that come from outside. Indices and masks do not:
/// clamped to 32 bits, they still select and compare as before.
std::set<const Node*> find_wide_arithmetic(const Graph& model);

}  // namespace tensorkiln::tensorrt
