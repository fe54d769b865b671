#pragma once

// What a device can do at best, found by running a large copy and a large product on it. Each is
// measured once in a process.

#include "runtime/compiled_model.h"

namespace tensorkiln {

double bytes_per_second(const CompiledModel& model);
double operations_per_second(const CompiledModel& model, DType precision);

}  // namespace tensorkiln
