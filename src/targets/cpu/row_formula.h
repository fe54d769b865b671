#pragma once

#include "targets/cpu/kernel.h"
#include "targets/cpu/loops/product_loops.h"
#include "targets/cpu/loops/row_loops.h"

namespace tensorkiln::cpu {

/// The loops for a step, in bfloat16 if the user asked for that and the processor has it.
const ProductLoops& loops_for(const Step& step);
const RowLoops& row_loops_for(const Step& step);

/// How a tensor is seen as a matrix.
struct MatrixAxes {
  Ints rows;  ///< Outermost first.
  int column;

  /// A row for each pixel.
  static MatrixAxes of_image(int rank);
  static MatrixAxes of_last_axis(int rank) { return {iota(0, rank - 1), rank - 1}; }

  AxisOrder order() const;
  /// The stride between an operand's rows, if it is float32 and lies in evenly spaced rows.
  std::optional<std::int64_t> row_stride(const Operand& operand) const;
};

struct Corner {
  std::int64_t row = 0;
  std::int64_t column = 0;
};

/// A formula of scales, sums, clamps and well-known activations, which a kernel applies to blocks
/// of a matrix while they are in the cache. It has a head, which a product applies in registers.
class RowFormula {
 public:
  /// For the step's prologue or epilogue. Nothing if it has another form.
  static std::optional<RowFormula> match(const Step& step, const Formula& formula,
                                         const MatrixAxes& axes, std::int64_t columns,
                                         const KernelRequest& request);

  /// For the whole matrix.
  Finish head(const Memory& memory) const { return parts_[0].at(memory, {}).finish; }
  bool has_tail() const { return parts_.size() > 1; }
  /// Applies what follows the head, in place, to the block that starts at `corner`.
  void apply_tail(const Memory& memory, Corner corner, OutRows block, Extent extent) const;
  /// Applies all of it, and gives the result: `to`, or `from` if the formula is empty. For a
  /// product in bfloat16 that gives `narrow`, it is there and in that type.
  Rows apply(const Memory& memory, Corner corner, Rows from, OutRows to, Extent extent,
             OutRows narrow = {}) const;

 private:
  friend class RowFormulaMatcher;

  struct Source {
    std::shared_ptr<const Tensor> constant = {};
    std::optional<Address> address = {};
    std::int64_t stride = 0;
    /// For rows that are not evenly spaced throughout, but only within each image.
    std::int64_t rows_per_image = 0;
    std::int64_t image_stride = 0;

    bool exists() const { return constant || address; }
    Rows at(const Memory& memory, Corner corner) const;
  };

  struct Part {
    Source scale = {}, bias = {}, addend = {};
    Stage numbers = {};
    bool is_empty = true;
    std::int64_t rows_per_image = 0;

    void set(Source Part::*slot, const Source& source) {
      this->*slot = source;
      rows_per_image = std::max(rows_per_image, source.rows_per_image);
    }
    Stage at(const Memory& memory, Corner corner) const;
  };

  void apply_part(const Part& part, const Memory& memory, Corner corner, Rows from, OutRows to,
                  Extent extent, bool narrows = false) const;

  std::vector<Part> parts_ = std::vector<Part>(1);
  const RowLoops* loops_ = &row_loops();
};

/// Gives a core an output with evenly spaced rows, and takes its epilogue as a RowFormula. One that
/// has another form runs after the core.
RowFormula take_epilogue(SplitStep& split, const MatrixAxes& axes, const KernelRequest& request);

}  // namespace tensorkiln::cpu
