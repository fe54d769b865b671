#pragma once

#include "ops/window.h"

namespace tensorkiln::ops {

enum class Pooling : std::uint8_t {
  max,  ///< Passes NaN on.
  sum,
  mean,         ///< Over the taps inside the input.
  padded_mean,  ///< Over the taps inside the input or its padding.
};

constexpr auto enum_names(Pooling) {
  return std::to_array<std::string_view>({"max", "sum", "mean", "padded_mean"});
}

/// The taps of one window along one axis.
struct Taps {
  std::int64_t first;  ///< The coordinate of the first tap inside the input.
  std::int64_t count;  ///< How many are inside.
  std::int64_t step;
  std::int64_t divisor;  ///< This axis's factor of a mean's divisor.
};

/// Combines each window of [N, C, ...], channel by channel.
struct Pool {
  static constexpr std::string_view kName = "pool";
  Pooling kind = Pooling::max;
  Window window = {};
  bool ceil_mode = false;
  /// If not empty, the result's spatial sizes; the windows then adapt to cover the input.
  Shape adaptive = {};

  void fields(auto& field) {
    field("kind", kind);
    window.fields(field);
    field("ceil_mode", ceil_mode);
    field("adaptive", adaptive);
  }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;

  /// For result `position` of `results` along spatial axis `axis`, whose size is `size`.
  Taps taps(int axis, std::int64_t position, std::int64_t results, std::int64_t size) const;
};

}  // namespace tensorkiln::ops
