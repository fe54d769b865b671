#include "targets/cuda/codegen/formula.h"

namespace tensorkiln::cuda {

Part elementwise_part(const Problem& problem) {
  const Step& step = problem.step;
  Tiling tiling = tiling_by_memory(step.output, step.epilogue.operands);
  tiling.choose_lanes(tiling.columns(), step.output.dtype, problem.machine);
  KernelWriter writer(problem, "map.cuh");
  return finish_map(writer, "elementwise", tiling, "NoSubject{}");
}

}  // namespace tensorkiln::cuda
