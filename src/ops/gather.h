#pragma once

#include <functional>

#include "ir/op.h"

namespace tensorkiln::ops {

/// Reads the first input at places that the others give. These are int64 of the same rank, one for
/// each of `axes`. Along any other axis an element keeps its place. The result has the shape to
/// which the indices broadcast with those other axes. An index out of range is an InputError.
struct Gather {
  static constexpr std::string_view kName = "gather";
  Ints axes;           ///< Ascending.
  bool wraps = false;  ///< Whether a negative index counts from the end.

  void fields(auto& field) {
    field("axes", axes);
    field("wraps", wraps);
  }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;

  /// The strides by which the result's shape walks the source, before the indices are added.
  Shape walk(const Shape& source, const Shape& strides) const;
  /// Visits, in the result's row-major order, the offsets in the source that are read.
  void for_each_offset(const Tensors& inputs, const std::function<void(std::int64_t)>& visit) const;
};

/// `count` integers from `first`, apart by the input, which is an int64 of rank 0.
struct Iota {
  static constexpr std::string_view kName = "iota";
  Dim first = 0;
  Dim count = 0;

  void fields(auto& field) {
    field("first", first);
    field("count", count);
  }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
};

/// The place that an index stands for, or -1 if the axis has none.
constexpr std::int64_t place_of(std::int64_t index, std::int64_t size, bool wraps) {
  const std::int64_t place = wraps && index < 0 ? index + size : index;
  return place >= 0 && place < size ? place : -1;
}

/// The words of the InputError for an index that has no place.
std::string describe_bad_index(std::int64_t index, std::int64_t size);

}  // namespace tensorkiln::ops
