#pragma once

#include "ir/op.h"

namespace tensorkiln::ops {

enum class Reduction : std::uint8_t { sum, mean, product, min, max };

constexpr auto enum_names(Reduction) {
  return std::to_array<std::string_view>({"sum", "mean", "product", "min", "max"});
}

/// Combines the elements along some axes, which remain with size 1. `min` and `max` pass NaN on.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  Reduction kind = Reduction::sum;
  Ints axes;  ///< Ascending.

  void fields(auto& field) {
    field("kind", kind);
    field("axes", axes);
  }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
};

}  // namespace tensorkiln::ops
