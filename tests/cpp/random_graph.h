#pragma once

#include "helpers.h"

namespace tensorkiln::test {

/// A small graph over images, of every kind of operator, with shared values and several outputs.
/// Its functions are continuous and its values stay near 1, so rounding errors stay small.
/// With `symbolic`, the batch and the height vary.
Graph random_graph(Random& random, bool symbolic);

/// A value in each symbol's range.
Bindings random_bindings(Random& random, const Graph& graph);

}  // namespace tensorkiln::test
