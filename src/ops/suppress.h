#pragma once

#include "ir/op.h"

namespace tensorkiln::ops {

/// Non-maximum suppression. The inputs are boxes [B, N, 4] as (x1, y1, x2, y2), best first; their
/// groups, int64 [B, N]; and a threshold, float64 of rank 0. It gives which boxes are kept: those
/// whose group is not negative, and whose intersection over union with each earlier kept box of
/// that group is not above the threshold.
struct Suppress {
  static constexpr std::string_view kName = "suppress";

  void fields(auto&) {}
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
};

}  // namespace tensorkiln::ops
