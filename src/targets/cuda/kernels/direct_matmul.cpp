#include "targets/cuda/codegen/formula.h"

namespace tensorkiln::cuda {

Candidate direct_matmul_candidate(const Problem& problem) {
  Step step = problem.step;
  const MatrixProduct product = as_matrix_product(step).value();
  Operand& right = step.inputs[1];
  const Argument argument = problem.plan.is_constant(right)
                                ? rearrange_constant(right, step.precision, row_major(right.rank()))
                                : Argument{right};
  Tiling tiling = tiling_by_axis(step.output.shape, product.column_axis);
  tiling.choose_lanes(product.columns, step.precision, problem.machine);

  KernelWriter writer(problem, "map.cuh");
  const auto strides = [&](const MatrixProduct::Matrix& matrix) {
    const std::array fields{writer.size(matrix.batch_stride), writer.size(matrix.row_stride),
                            writer.size(matrix.column_stride)};
    return fmt::format("{{{}}}", fmt::join(fields, ", "));
  };
  const std::array fields{writer.pointer(step.inputs[0]),
                          writer.pointer(argument, right.dtype),
                          writer.divisor(product.rows),
                          writer.size(product.depth),
                          strides(product.matrix(step.inputs[0]).value()),
                          strides(product.weights(step).value())};
  const std::string compute =
      fmt::format("DirectProduct<{}, {}>{{{}}}", type_name(step.inputs[0].dtype),
                  type_name(right.dtype), fmt::join(fields, ", "));
  return {
      "direct", {finish_map(writer, "direct_matmul", tiling, compute)}, 0, Promise::last_resort};
}

}  // namespace tensorkiln::cuda
