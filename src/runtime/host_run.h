#pragma once

#include "runtime/execution.h"

namespace tensorkiln {

/// Runs an engine of any target on host tensors, which it leaves unchanged, and waits for the
/// results. They are in the order of CompiledModel::outputs.
Tensors run_on_host(Execution& execution, const Tensors& inputs);

}  // namespace tensorkiln
