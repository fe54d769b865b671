#pragma once

#include "targets/cuda/codegen/writer.h"

namespace tensorkiln::cuda {

/// A shape seen as rows and columns, of which a thread takes `lanes` adjacent columns.
struct Tiling {
  Shape shape;
  Ints row_axes;     ///< Outermost first.
  Ints column_axes;  ///< In every operand these must have one stride between them.
  int lanes = 1;

  Dim rows() const { return product(pick(shape, row_axes)); }
  Dim columns() const { return product(pick(shape, column_axes)); }
  Dim column_stride(const Operand& operand) const;
  /// The name of the `Access` by which the operand's lanes can be reached.
  std::string access(const Operand& operand) const;
  /// Sets `lanes` to the most that divide `width` and keep the GPU busy.
  void choose_lanes(const Dim& width, DType dtype, const Machine& machine);
};

/// Columns along the output's innermost axis, joined with the axes next to it as far as all of the
/// operands allow.
Tiling tiling_by_memory(const Operand& output, const std::vector<Operand>& operands);
/// Columns along one axis, and rows over the others in their own order.
Tiling tiling_by_axis(const Shape& shape, int axis);

/// Statements that declare `name` as the operands' offsets at number `index` of a walk over `axes`.
std::string write_offsets(KernelWriter& writer, const std::vector<Operand>& operands,
                          const Ints& axes, std::string_view index, std::string_view name);

/// Declares a struct that loads a formula's operands and applies it, giving lanes of `result`:
///
///     Columns load_columns(args, column)      constants that are the same in every row
///     Cells load_cells(args, row, column)     the other operands
///     Lanes apply(columns, cells, subject)
///     void write(args, row, column, lanes)    if there is an `output`
void declare_formula(KernelWriter& writer, std::string_view name, const Formula& formula,
                     const Tiling& tiling, DType subject, DType result, const Operand* output);

/// Declares the step's epilogue as `Epilogue`.
void declare_epilogue(KernelWriter& writer, const Tiling& tiling);

/// Finishes a kernel of map.cuh, whose subject is given by the functor `compute`.
Part finish_map(KernelWriter& writer, std::string_view name, const Tiling& tiling,
                const std::string& compute);

}  // namespace tensorkiln::cuda
