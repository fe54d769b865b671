#pragma once

#include "ir/graph.h"
#include "support/log.h"

namespace tensorkiln {

/// Warns once of the calls of an imported graph that do nothing at inference, and which the engine
/// leaves out. At `info` it lists their lines.
void report_idle_calls(const Graph& graph, const Log& log);

}  // namespace tensorkiln
