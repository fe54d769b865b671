#include "ops/suppress.h"

#include "targets/cuda/codegen/writer.h"
#include "targets/cuda/kernels/bare_output.h"

namespace tensorkiln::cuda {
namespace {

Candidates suppress_candidates(const Problem& problem) {
  constexpr int kThreads = 512;
  const SplitStep split = with_bare_output(problem.step, DType::boolean);
  const Operand& boxes = problem.step.inputs[0];

  KernelWriter writer(problem, "suppress.cuh");
  const auto line = [&](const Operand& operand) {
    const std::string start = writer.pointer(operand);
    const std::string apart = writer.size(operand.strides[0]);
    return fmt::format("Line<{}>{{{} + Index(blockIdx.x) * {}, {}}}", type_name(operand.dtype),
                       start, apart, writer.size(operand.strides[1]));
  };
  const std::array arguments{line(boxes),
                             writer.size(boxes.strides[2]),
                             line(problem.step.inputs[1]),
                             "*" + writer.pointer(problem.step.inputs[2]),
                             line(split.core.output),
                             writer.opaque_size(boxes.shape[1])};
  const std::string body =
      fmt::format("    await_predecessor();\n    suppress<{}>({});\n",
                  type_name(compute_type(boxes.dtype)), fmt::join(arguments, ",\n        "));
  return {surround("suppress", problem, split,
                   writer.finish("suppress", body, {boxes.shape[0], kThreads}))};
}

const AtLoad kRegistration([] {
  kernel_registry().add(std::string(ops::Suppress::kName), suppress_candidates);
});

}  // namespace
}  // namespace tensorkiln::cuda
