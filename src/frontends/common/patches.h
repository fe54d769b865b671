#pragma once

// Operators that expose the elements of each window, spelled in `gather` and `scatter`.

#include "frontends/common/decompositions.h"

namespace tensorkiln::frontends {

/// Replaces an axis by two: its windows, which start `step` apart, and their `size` elements.
Value sliding_windows(Builder& b, Value x, std::int64_t axis, const Dim& size, const Dim& step);

/// [N, C, ...] as [N, C * taps, windows].
Value image_to_columns(Builder& b, Value x, const ops::Window& window);
/// The reverse, for an image of those spatial sizes. Overlapping elements are summed.
Value columns_to_image(Builder& b, Value columns, const ops::Window& window, const Shape& sizes);

/// Where each result of a max pool lies, counted in row-major order over the spatial axes, as
/// int64. The first of equal elements wins, but the last NaN.
Value max_pool_indices(Builder& b, Value x, const ops::Pool& pool);

}  // namespace tensorkiln::frontends
