#pragma once

#include <functional>

#include "plan/plan.h"

namespace tensorkiln {

/// Elementwise nodes, in execution order, as a formula that runs over the last one's shape and is
/// then stored as `stored`. `operand_of` gives what they read, other than `subject` and literals.
Formula make_formula(const Graph& graph, const std::vector<const Node*>& nodes,
                     std::optional<Value> subject, DType stored,
                     const std::function<Operand(Value)>& operand_of);

}  // namespace tensorkiln
