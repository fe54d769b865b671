#pragma once

#include "targets/cpu/row_formula.h"

namespace tensorkiln::cpu {

/// A matrix of float32 in which either the rows or the columns are consecutive.
struct StridedMatrix {
  const float* data;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

/// The right-hand matrix of a product as the loops read it: in panels of a few vectors' width, each
/// consecutive in memory.
class Panels {
 public:
  Panels(const ProductLoops& loops, std::int64_t depth, std::int64_t columns);

  const ProductLoops& loops() const { return *loops_; }
  std::int64_t depth() const { return depth_; }
  std::int64_t columns() const { return columns_; }
  std::int64_t count() const { return ceil_div(columns_, width_); }
  std::int64_t width() const { return width_; }
  std::int64_t columns_in(std::int64_t panel) const {
    return std::min(width_, columns_ - panel * width_);
  }
  std::int64_t words(std::int64_t depth) const { return ceil_div(depth, loops_->per_word); }
  std::int64_t panel_words() const { return words(depth_) * width_; }
  std::int64_t matrix_words() const { return count() * panel_words(); }
  /// The words in a staged row of the left matrix: whole vectors, and no multiple of a page.
  std::int64_t left_stride(std::int64_t depth) const;
  /// Tells apart the layouts that one matrix can be packed in.
  std::string name() const;
  /// For a left matrix in the loops' type.
  OutRows left_in(float* room, std::int64_t depth) const { return {room, left_stride(depth)}; }
  /// " bf16" or nothing, for the names of kernels.
  std::string_view type_suffix() const { return loops_->per_word == 2 ? " bf16" : ""; }

  /// Packs `depth` rows of one panel, from row `first` of the matrix.
  void pack(const StridedMatrix& matrix, std::int64_t panel, std::int64_t first, std::int64_t depth,
            float* to) const;
  void pack(const StridedMatrix& matrix, float* to) const;
  /// The left matrix in the loops' type: itself, or a copy in `room`.
  Rows narrowed(Rows left, Extent extent, float* room) const;

  /// `out = finish(left x matrix)` for a matrix that is small enough to stay in the cache.
  void multiply(Rows left, const float* matrix, OutRows out, std::int64_t rows,
                const Finish& finish = {}) const;

 private:
  const ProductLoops* loops_;
  const RowLoops* row_loops_;
  std::int64_t depth_;
  std::int64_t columns_;
  std::int64_t width_;
};

/// The constant weights of a convolution or matmul, packed: a matrix for each group or batch.
std::shared_ptr<const Tensor> packed_weights(const Step& step, const Panels& panels,
                                             const KernelRequest& request);

}  // namespace tensorkiln::cpu
