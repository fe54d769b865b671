#pragma once

#include <array>

#include "ops/window.h"
#include "plan/plan.h"

namespace tensorkiln::cpu {

/// Finds the input pixels under a convolution's window. Pixels are numbered through the batch.
class WindowWalk {
 public:
  WindowWalk(const ops::Window& window, const Operand& input, const Operand& output)
      : window_(window.with_rank(kAxes)),
        input_sizes_(spatial_sizes(input)),
        output_sizes_(spatial_sizes(output)) {}

  std::int64_t taps() const { return product(window_.size); }

  /// Calls `visit(tap, source)` for each tap of an output pixel; the source is -1 in the padding.
  template <class Visit>
  void for_each_tap(std::int64_t pixel, Visit visit) const {
    Point corner;
    for (int axis = kAxes - 1; axis >= 0; --axis) {
      corner[axis] = pixel % output_sizes_[axis] * window_.stride[axis] - window_.pad_before[axis];
      pixel /= output_sizes_[axis];
    }
    const auto enter = [&](std::int64_t outer, int axis, std::int64_t tap) -> std::int64_t {
      const std::int64_t at = corner[axis] + tap * window_.dilation[axis];
      return outer < 0 || at < 0 || at >= input_sizes_[axis] ? -1 : outer * input_sizes_[axis] + at;
    };
    std::int64_t tap = 0;
    for (std::int64_t z = 0; z < window_.size[0]; ++z) {
      for (std::int64_t y = 0; y < window_.size[1]; ++y) {
        const std::int64_t line = enter(enter(pixel, 0, z), 1, y);
        for (std::int64_t x = 0; x < window_.size[2]; ++x) visit(tap++, enter(line, 2, x));
      }
    }
  }

 private:
  static constexpr int kAxes = 3;
  using Point = std::array<std::int64_t, kAxes>;

  static Point spatial_sizes(const Operand& operand) {
    const Ints given = static_sizes(ops::spatial(operand.shape));
    Point sizes{1, 1, 1};
    std::copy_backward(given.begin(), given.end(), sizes.end());
    return sizes;
  }

  ops::Window window_;
  Point input_sizes_;
  Point output_sizes_;
};

}  // namespace tensorkiln::cpu
