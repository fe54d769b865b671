#pragma once

// Operators that read an image at coordinates which are themselves data. All floating-point
// operands have one type.

#include "frontends/common/resample.h"
#include "ops/conv.h"

namespace tensorkiln::frontends {

/// What lies beyond the image.
enum class Outside : std::uint8_t { zeros, border, reflection };

struct GridSampling {
  /// `nearest` takes ties to even.
  Interpolation interpolation = Interpolation::linear;
  Outside outside = Outside::zeros;
  /// Whether -1 and 1 are the centres of the outermost elements, rather than their edges.
  bool align_corners = false;
};

/// Reads [N, C, ...] at the points of `grid`, which is [N, ..., axes] with the last axis first.
Value grid_sample(Builder& b, Value x, Value grid, const GridSampling& how);
/// The same in primitives, where that may give a composite.
Value spell_grid_sample(Builder& b, Value x, Value grid, const GridSampling& how);

struct RoiAlignment {
  Dim height;  ///< Of each result, in bins.
  Dim width;
  double scale = 1;  ///< From the boxes' units to elements.
  /// The samples along each side of a bin. With 0 or less, one for each element that it spans.
  std::int64_t sampling_ratio = 0;
  /// Whether an element's centre is at a half. If not, boxes are also at least one element wide.
  bool aligned = false;
  /// ONNX's "max": the largest weighted corner of any sample, in place of the samples' mean.
  bool takes_max = false;
};

/// Pools [N, C, H, W] to [K, C, height, width] over `boxes` [K, 4], which are x1, y1, x2, y2.
/// `images` [K] has integers that say which image each box lies in.
Value roi_align(Builder& b, Value x, Value boxes, Value images, const RoiAlignment& how);

/// A convolution of [N, C, ...] whose taps are moved by `offsets` [N, groups * taps * axes, ...]
/// and scaled by `mask` [N, groups * taps, ...]. Those groups need not be the convolution's.
Value deform_conv(Builder& b, Value x, Value weight, Value offsets, MaybeValue mask,
                  const ops::Conv& conv);

}  // namespace tensorkiln::frontends
