#pragma once

// Help for kernels that come from a library, and so take only part of what a step may hold.

#include "plan/plan.h"

namespace tensorkiln {

/// A step as a core that a library can run, with elementwise steps before and after it. They pass
/// values through operands in the buffer kWorkspace.
struct SplitStep {
  explicit SplitStep(Step step) : core(std::move(step)) {}

  /// Makes the core read a dense copy of an input. For input 0 the copy applies the prologue.
  void stage_input(int index, DType dtype, const AxisOrder& order);
  /// Makes the core write its bare result to a dense temporary, from which the epilogue runs.
  void stage_output(DType dtype, const AxisOrder& order);
  /// Makes the core write its bare result to the output, where the epilogue then runs in place.
  void detach_epilogue();

  std::vector<Step> before;
  Step core;
  std::vector<Step> after;
  /// How much of the workspace the temporaries take: a multiple of kBufferAlignment.
  Dim temporary_bytes = 0;

 private:
  Operand temporary(DType dtype, const Shape& shape, const AxisOrder& order);
};

/// `clamp(subject + bias + residual, low, high)`, each part optional: what libraries can fuse.
struct StandardEpilogue {
  std::optional<Operand> bias;      ///< A constant with one axis, of a value for each channel.
  std::optional<Operand> residual;  ///< Not a constant, and not broadcast.
  std::optional<double> low;
  std::optional<double> high;

  bool clamps() const { return low || high; }
  bool is_relu() const { return low == 0.0 && !high; }
};

/// The epilogue of a convolution or matmul step in that form, if all of it fits.
std::optional<StandardEpilogue> match_standard_epilogue(const Plan& plan, const Step& step);

/// A matmul, or a convolution that is one, as `batch` products [rows, depth] x [depth, columns].
struct MatrixProduct {
  struct Matrix {
    Dim batch_stride;
    Dim row_stride;
    Dim column_stride;
  };

  Dim batch, rows, columns, depth;
  Ints batch_axes, row_axes;  ///< Of the step's output and first input.
  int column_axis = 0;

  /// An operand of the shape of the step's output or first input as matrices, if its strides allow.
  std::optional<Matrix> matrix(const Operand& operand) const;
  /// The same for the step's second input, as [depth, columns].
  std::optional<Matrix> weights(const Step& step) const;
};

std::optional<MatrixProduct> as_matrix_product(const Step& step);

}  // namespace tensorkiln
