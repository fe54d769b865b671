#pragma once

#include "targets/cpu/loops/window_loops.h"
#include "targets/cpu/products/tiling.h"
#include "targets/cpu/row_formula.h"

namespace tensorkiln::cpu {

/// Whether Depthwise takes it: a convolution with constant weights, of each channel alone or of
/// groups so narrow that several fit a vector.
bool is_depthwise(const Step& step, const Plan& plan);

/// Computes a depthwise convolution over one or two axes, a line of results at a time.
class Depthwise {
 public:
  static constexpr std::int64_t kMostTaps = 64;

  Depthwise(const Step& step, RowFormula epilogue, const KernelRequest& request);

  std::int64_t channels() const { return line_.extent.columns; }
  Extent input_size() const { return {input_height_, line_.width}; }
  Extent output_size() const { return {output_height_, line_.extent.rows}; }
  /// The first input line that output line `y` reads, and how many it spans. Some may be padding.
  std::int64_t top(std::int64_t y) const { return y * stride_ - padding_; }
  std::int64_t span() const { return (window_ - 1) * dilation_ + 1; }
  double line_cycles() const;
  /// Gives results in bfloat16 if it can. All channels must then be computed together.
  void prefer_bfloat16() { line_.narrows = !epilogue_.has_tail() && channels() % 2 == 0; }
  bool gives_bfloat16() const { return line_.narrows; }

  /// Computes some channels of line `y` of an image. `input_line` gives the first pixel of a line
  /// of the input.
  template <class Lines>
  void compute(const Memory& memory, std::int64_t image, std::int64_t y, Interval some,
               const Lines& input_line, std::int64_t pixel_stride, OutRows out) const {
    std::array<DepthwiseLine::Taps, kMostTaps> taps;
    std::size_t count = 0;
    for (std::int64_t k = 0; k < window_; ++k) {
      const std::int64_t line = top(y) + k * dilation_;
      if (line < 0 || line >= input_height_) continue;
      const float* pixels = input_line(line);
      for (int partner = 0; partner < group_; ++partner) {
        const std::int64_t row = (k * group_ + partner) * line_.window;
        taps[count++] = {pixels + some.begin, weights_->as<float>() + row * channels() + some.begin,
                         partner};
      }
    }
    compute(memory, image * output_height_ + y, some, {taps.data(), count}, pixel_stride, out);
  }

 private:
  void compute(const Memory& memory, std::int64_t line, Interval some,
               std::span<const DepthwiseLine::Taps> taps, std::int64_t pixel_stride,
               OutRows out) const;

  DepthwiseLoop loop_ = depthwise_loop();
  DepthwiseLine line_{};  ///< What is the same for all.
  RowFormula epilogue_;
  std::int64_t group_;                     ///< Its channels.
  std::shared_ptr<const Tensor> weights_;  ///< [height, partners, width, channels]
  // Down the image.
  std::int64_t input_height_, output_height_, window_, stride_, dilation_, padding_;
};

}  // namespace tensorkiln::cpu
