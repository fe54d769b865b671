#pragma once

#include "ops/window.h"
#include "targets/cuda/codegen/writer.h"

namespace tensorkiln::cuda {

/// A step as a two-dimensional convolution. A matmul is one over a single row of pixels.
///
/// Channels and strides count units of two bytes. A unit holds one half or two int8 channels, so
/// that all but the multiplying instruction is the same for both.
struct Geometry {
  static constexpr int kUnitBytes = 2;
  static constexpr int kChunk = 8;  ///< Units in the 16 bytes that a thread copies.

  ops::Window window;
  Shape input;    ///< Batch, height, width.
  Shape strides;  ///< Of those.
  Shape result;
  std::int64_t channels = 0;
  std::int64_t columns = 0;
  int channel_axis = 0;
  AxisOrder weight_order;  ///< Columns first, then the depth.

  Dim rows() const { return product(result); }
  std::int64_t depth() const { return channels * product(window.size); }
  /// Whether the input is a plain matrix, whose rows are `strides[0]` apart.
  bool is_matrix() const {
    return result[1] * result[2] == 1 && input == result && window.is_point();
  }
};

/// Nothing if the step is no such convolution, or its input is not aligned in chunks.
std::optional<Geometry> find_geometry(const Step& step);

/// How the copy engine fetches the input of `rows` rows of the result, if it can.
std::optional<MapEncoder> find_input_map(const Problem& problem, const Geometry& geometry,
                                         int rows);

}  // namespace tensorkiln::cuda
