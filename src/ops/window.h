#pragma once

#include <functional>

#include "ir/op.h"

namespace tensorkiln::ops {

/// How a kernel slides over the spatial axes, which are those after batch and channels.
struct Window {
  Ints size;
  Ints stride;
  Ints dilation;
  Ints pad_before;
  Ints pad_after;

  void fields(auto& field) {
    field("size", size);
    field("stride", stride);
    field("dilation", dilation);
    field("pad_before", pad_before);
    field("pad_after", pad_after);
  }

  int rank() const { return static_cast<int>(size.size()); }
  bool is_padded() const { return !all_equal(pad_before, 0) || !all_equal(pad_after, 0); }
  /// Whether each result reads exactly one input position.
  bool is_point() const { return all_equal(size, 1) && !is_padded(); }
  /// The same window over more axes, the new leading ones having size 1.
  Window with_rank(int new_rank) const;

  /// The input's shape after sliding. With `ceil_mode` a last, partial window counts, provided that
  /// it starts before the input ends.
  Shape slide(const Shape& input, bool ceil_mode = false) const;

  /// Visits the taps of the window at `position` that lie inside the input, in row-major order,
  /// giving each one's number in the kernel and its row-major number in the input.
  void for_each_tap(const Ints& position, const Ints& input_sizes,
                    const std::function<void(std::int64_t tap, std::int64_t at)>& visit) const;
};

/// A tensor's sizes after batch and channels.
template <class T>
std::vector<T> spatial(const std::vector<T>& sizes) {
  return {sizes.begin() + 2, sizes.end()};
}

}  // namespace tensorkiln::ops
