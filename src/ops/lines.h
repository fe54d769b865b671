#pragma once

// Operators that work on each line of elements along one axis by itself.

#include "ops/reduce.h"

namespace tensorkiln::ops {

/// Running sums or products, each of which includes its own element.
struct Scan {
  static constexpr std::string_view kName = "scan";
  Reduction kind = Reduction::sum;
  std::int64_t axis = 0;

  void fields(auto& field) {
    field("kind", kind);
    field("axis", axis);
  }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
};

/// The places of the elements in sorted order, as int64. Equal elements keep their order, and NaN
/// is greater than every number.
struct Sort {
  static constexpr std::string_view kName = "sort";
  std::int64_t axis = 0;
  bool descending = false;

  void fields(auto& field) {
    field("axis", axis);
    field("descending", descending);
  }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
};

}  // namespace tensorkiln::ops
