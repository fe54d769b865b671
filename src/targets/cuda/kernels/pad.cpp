#include "ops/movement.h"
#include "targets/cuda/codegen/formula.h"

namespace tensorkiln::cuda {
namespace {

Candidates pad_candidates(const Problem& problem) {
  const Step& step = problem.step;
  const ops::Pad& pad = *step.as<ops::Pad>();
  const Operand& input = step.inputs[0];
  const AxisOrder order = step.output.order();
  Tiling tiling{step.output.shape, {order.begin(), order.end() - 1}, {order.back()}};
  tiling.choose_lanes(tiling.columns(), step.output.dtype, problem.machine);

  KernelWriter writer(problem, "map.cuh");
  const auto axes = map(order, [&](std::int64_t axis) {
    const std::array fields{writer.divisor(step.output.shape[axis]), writer.size(pad.before[axis]),
                            writer.size(input.shape[axis]), writer.size(input.strides[axis])};
    return fmt::format("{{{}}}", fmt::join(fields, ", "));
  });
  const std::string compute = fmt::format(
      "Padding<{}, Epilogue::Subject, {}>{{{}, {}, {{{}}}}}", type_name(input.dtype), input.rank(),
      writer.pointer(input), literal(pad.fill, input.dtype), fmt::join(axes, ", "));
  return {{"pad", {finish_map(writer, "pad", tiling, compute)}}};
}

const AtLoad kRegistration([] {
  kernel_registry().add(std::string(ops::Pad::kName), pad_candidates);
});

}  // namespace
}  // namespace tensorkiln::cuda
