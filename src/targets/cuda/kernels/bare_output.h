#pragma once

#include "plan/split.h"

namespace tensorkiln::cuda {

/// The step for a kernel that applies no epilogue, and writes only `dtype`.
inline SplitStep with_bare_output(const Step& step, DType dtype) {
  SplitStep split(step);
  if (step.output.dtype != dtype) split.stage_output(dtype, step.output.order());
  split.detach_epilogue();
  return split;
}

}  // namespace tensorkiln::cuda
