#pragma once

#include "plan/plan.h"
#include "support/log.h"

namespace tensorkiln {

/// What planning needs to know of a target.
struct Abilities {
  /// Whether it gains from storing and multiplying in half types. If not, it uses float32.
  bool half_precision = false;
  /// Whether a 1x1 convolution can apply a per-channel formula to its input. With `half_precision`
  /// only one in a half type can, and only with constants.
  bool conv_prologue = false;
  /// Whether one step may do the work of several of the user's calls.
  bool fuses_calls = true;
};

/// Plans an optimised graph: fusion, layouts, concatenation in place, and buffers.
Plan make_plan(const Graph& graph, const Abilities& abilities, const Log& log);

}  // namespace tensorkiln
