// Padding, as elementwise steps: one fills each border, and one copies the inside.

#include "ops/movement.h"
#include "targets/cpu/staging.h"

namespace tensorkiln::cpu {
namespace {

Operand part_of(Operand operand, int axis, const Dim& start, const Dim& count) {
  operand.offset = operand.offset + start * operand.strides[axis];
  operand.shape[axis] = count;
  return operand;
}

std::unique_ptr<Kernel> make_pad(const Step& step, const KernelRequest& request) {
  if (!computes_in_float32(step) && step.inputs[0].dtype != DType::int8) return nullptr;
  const ops::Pad& pad = *step.as<ops::Pad>();
  const Operand& input = step.inputs[0];
  SplitStep split(step);
  if (!step.epilogue.empty() && input.dtype == DType::int8) {
    split.stage_output(DType::int8, step.output.order());
  } else if (!step.epilogue.empty()) {
    require_bare_output(split, true, step.output.order());
  }

  const Formula fill{{Term{.kind = Term::Kind::number, .number = pad.fill}}, {}};
  Operand inside = split.core.output;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const Dim end = pad.before[axis] + input.shape[axis];
    for (const Operand& border : {part_of(inside, axis, 0, pad.before[axis]),
                                  part_of(inside, axis, end, pad.after[axis])}) {
      if (border.shape[axis] != 0) split.before.push_back({.epilogue = fill, .output = border});
    }
    inside = part_of(inside, axis, pad.before[axis], input.shape[axis]);
  }
  const Step copy{.epilogue = step.prologue.with_subject(input), .output = inside};
  return with_stages(split, make_kernel(copy, request), request);
}

const AtLoad kRegistration([] { own_kernels().add(std::string(ops::Pad::kName), make_pad); });

}  // namespace
}  // namespace tensorkiln::cpu
