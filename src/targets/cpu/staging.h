#pragma once

// Kernels with an operator work on plain float32. Elementwise steps around them do the rest.

#include "targets/cpu/kernel.h"

namespace tensorkiln::cpu {

/// Whether the step's operator is applied to float32, however that is stored.
bool computes_in_float32(const Step& step);

/// Whether an input can be read as it lies: float32, with no prologue to apply.
bool is_plain_input(const Step& step, int index);
bool is_dense_float32(const Operand& operand, const AxisOrder& order);

/// Stages an input, unless it is plain and dense in that order.
void require_dense_input(SplitStep& split, int index, const AxisOrder& order);
/// Leaves the core with no epilogue and a float32 output. It keeps its own output if that is
/// float32 and `layout_suits`; otherwise it gets one that is dense in `order`.
void require_bare_output(SplitStep& split, bool layout_suits, const AxisOrder& order);

/// `core`, which runs the split's core, with the steps before and after it. Null if `core` is.
std::unique_ptr<Kernel> with_stages(const SplitStep& split, std::unique_ptr<Kernel> core,
                                    const KernelRequest& request);

}  // namespace tensorkiln::cpu
