#pragma once

#include <functional>

#include "runtime/execution.h"
#include "tensorkiln/precision.h"

namespace tensorkiln {

/// Takes the inputs of one run, in the graph's order. It may keep them.
using BatchVisitor = std::function<void(const Tensors&)>;
using Batches = std::function<void(const BatchVisitor&)>;

/// Reads the user's samples once. Those whose batch size the graph does not take are regrouped,
/// and a last short batch is filled by repetition. Throws InputError if there are none.
void read_samples(const Graph& graph, const std::function<std::optional<Sample>()>& next,
                  const BatchVisitor& visit);

}  // namespace tensorkiln
