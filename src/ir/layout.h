#pragma once

#include <optional>

#include "ir/dim.h"

namespace tensorkiln {

/// Where a tensor's elements lie in a block of memory, counted in elements.
struct Layout {
  Shape strides;
  Dim offset = 0;

  bool operator==(const Layout&) const = default;
};

/// The axes as they nest in memory, outermost first. Row-major is 0, 1, 2, ...
using AxisOrder = Ints;

inline AxisOrder row_major(int rank) { return iota(0, rank); }
/// Axis 1 innermost: NHWC for an image.
AxisOrder channels_last(int rank);
AxisOrder order_of(const Shape& shape, const Shape& strides);

Shape dense_strides(const Shape& shape, const AxisOrder& order);
Ints dense_strides(const Ints& sizes);
/// Whether the elements lie without gaps in that order. Axes of size 1 may have any stride.
bool is_dense(const Shape& shape, const Shape& strides, const AxisOrder& order);
bool is_dense(const Ints& sizes, const Ints& strides);

/// The one stride that walks `axes` (outermost first) as if they were a single axis, if any.
/// It is 0 when they hold one element.
std::optional<Dim> joint_stride(const Shape& shape, const Shape& strides, const Ints& axes);

/// A loop nest over some axes, with the strides that each of several tensors takes in it.
struct Loops {
  Shape sizes;                 ///< Outermost first. There is at least one loop.
  std::vector<Shape> strides;  ///< By tensor, then by loop.
};

/// The fewest loops that visit `axes` in the given order.
Loops coalesce(const Shape& shape, const std::vector<Shape>& strides, const Ints& axes);

}  // namespace tensorkiln
