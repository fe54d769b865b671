#pragma once

#include "runtime/routine.h"
#include "support/log.h"

namespace tensorkiln {

/// Cuts an optimised graph at its barriers into as few stretches as they allow, and has each
/// planned. Throws InputError if a size is used before anything gives it.
Routines make_routines(const Graph& graph, const std::function<Plan(Graph)>& plan, const Log& log);

}  // namespace tensorkiln
