#pragma once

// How much a step has to do, whatever kernel runs it.

#include "plan/plan.h"

namespace tensorkiln {

/// Two for each multiply-add of a product; the rest is not counted.
double count_operations(const Step& step, const Bindings& bindings);

/// With each operand read once.
double count_bytes(const Step& step, const Bindings& bindings);

}  // namespace tensorkiln
