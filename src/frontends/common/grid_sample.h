#pragma once

#include <string_view>

#include "frontends/common/sampling.h"

namespace tensorkiln::frontends {

constexpr auto enum_names(Outside) {
  return std::to_array<std::string_view>({"zeros", "border", "reflection"});
}

/// The composite that `grid_sample` gives for an image [N, C, H, W] and a grid [N, Y, X, 2]. ONNX
/// and TensorRT have it whole. It lives beside its spelling, which is built of what the front ends
/// share.
struct GridSample {
  static constexpr std::string_view kName = "grid_sample";
  std::int64_t degree = 1;  ///< Of the interpolation: 0, 1 or 3.
  Outside outside = Outside::zeros;
  bool align_corners = false;

  void fields(auto& field) {
    field("degree", degree);
    field("outside", outside);
    field("align_corners", align_corners);
  }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
  Value spell(Builder& b, const Values& inputs) const;
};

/// The graph with each of them in primitives, for a built-in target.
Graph spell_grid_samples(Graph graph);

}  // namespace tensorkiln::frontends
