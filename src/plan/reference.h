#pragma once

#include <functional>

#include "plan/plan.h"

namespace tensorkiln {

/// Runs any step on the host, by the operators' reference evaluations.
void evaluate(const Step& step, const Bindings& bindings,
              const std::function<Tensor(const Operand&)>& resolve);

}  // namespace tensorkiln
