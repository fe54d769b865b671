#pragma once

// Convolutions and matmuls in INT8.

#include "plan/integer_step.h"
#include "targets/cpu/staging.h"

namespace tensorkiln::cpu {

/// A step whose core has its input, its residual and its output dense with the channels last, and
/// `epilogue` in the place of its formula.
struct IntegerSplit {
  /// If the formula has another form, the core gives the sums as float32.
  IntegerSplit(const Step& step, const Plan& plan);

  SplitStep split;
  ScalingEpilogue epilogue;
};

}  // namespace tensorkiln::cpu
