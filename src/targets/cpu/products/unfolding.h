#pragma once

#include "targets/cpu/products/tiling.h"
#include "targets/cpu/row_formula.h"

namespace tensorkiln::cpu {

/// Whether an image is float32 with its channels innermost, and its pixels in order and apart.
bool lies_in_lines(const Operand& image);

/// A convolution's input as a matrix that is made a block at a time. It has a row for each result,
/// which holds the window's taps, each with the channels of one group.
class Unfolding {
 public:
  /// The step's input must lie in lines.
  explicit Unfolding(const Step& step);

  /// `image` starts at the group's first channel. Gives `to`, which has the products' type.
  Rows copy(const float* image, Interval rows, Interval depth, OutRows to) const;

 private:
  /// Taps that follow each other in the image as in the matrix.
  struct Run {
    std::int64_t z, y;  ///< From the window's corner.
    std::int64_t from;  ///< Within the line, from the window's corner, in floats.
    Interval depth;
  };

  struct Axis {
    std::int64_t size, results, stride, padding;
    std::int64_t floats;  ///< Between neighbours in the image.
  };

  std::array<Axis, 3> axes_;
  std::int64_t image_stride_;
  std::int64_t line_length_;
  std::vector<Run> runs_;
  const RowLoops* loops_;
};

}  // namespace tensorkiln::cpu
