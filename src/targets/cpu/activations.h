#pragma once

#include "plan/plan.h"
#include "targets/cpu/loops/row_loops.h"

namespace tensorkiln::cpu {

struct FoundActivation {
  Activation activation;
  std::int64_t argument;                   ///< A term.
  std::optional<std::int64_t> slope = {};  ///< For a leaky one, a term too.
};

/// The activation whose result is the formula's term `index`, as the front ends spell them.
std::optional<FoundActivation> find_activation(const Formula& formula, std::int64_t index);

}  // namespace tensorkiln::cpu
