#pragma once

// Convolutions that are no plain matrix product. Images have their channels innermost.

#include <span>

#include "targets/cpu/loops/rows.h"

namespace tensorkiln::cpu {

/// One line of results of a depthwise convolution, with at least a vector of channels.
struct DepthwiseLine {
  /// A row of the window that lies inside the image.
  struct Taps {
    const float* pixels;
    const float* weights;  ///< [window, channels]
    int partner;           ///< Channel `c` takes its input from channel `c ^ partner`.
  };

  std::span<const Taps> taps;
  std::int64_t pixel_stride, weight_stride;
  std::int64_t width;  ///< Of the input.
  std::int64_t window, stride, dilation, padding;
  OutRows out;
  Extent extent;  ///< Pixels and channels.
  Finish finish;
  bool has_partners;
  bool narrows;  ///< Whether `out` holds bfloat16.
};

/// A square of an image, of which only the rows and columns in [begin, end) exist. Pixel (y, x) is
/// row `corner + y * width + x` of the image's matrix.
struct Patch {
  std::int64_t corner, width;
  int y_begin, y_end, x_begin, x_end;
};

/// Winograd's F(m x m, 3 x 3). A patch of m + 2 pixels a side becomes as many "places", each a row
/// of channels; the products of the places become m x m results.
struct WinogradLoops {
  /// Fills each row with zeros to whole vectors.
  void (*to_places)(Rows image, const Patch&, std::int64_t channels, OutRows places);
  void (*to_results)(Rows places, std::int64_t channels, const Patch&, OutRows image,
                     const Finish&);
  /// From 3 x 3 rows of weights, which are a whole number of vectors long.
  void (*transform_weights)(Rows taps, std::int64_t count, OutRows places);
};

using DepthwiseLoop = void (*)(const DepthwiseLine&);
DepthwiseLoop depthwise_loop();

/// `m` is 2 or 4. With `per_word` 2 the places of the input are in bfloat16; see ProductLoops.
const WinogradLoops& winograd_loops(int m, std::int64_t per_word);

}  // namespace tensorkiln::cpu
