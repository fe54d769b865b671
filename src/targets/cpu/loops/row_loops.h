#pragma once

#include "targets/cpu/loops/rows.h"

namespace tensorkiln::cpu {

enum class Activation : std::uint8_t { none, sigmoid, silu, gelu, tanh_gelu, hard_swish, leaky };

/// `finish(x * scale)`, each part optional, or else an activation. A leaky one applies
/// `scale` to what is negative.
struct Stage {
  Rows scale = {};
  Finish finish = {};
  Activation activation = Activation::none;
};

/// Evenly spaced pieces of one line of an image. What lies outside the line reads as zero.
struct Pieces {
  const float* line;  ///< Null for a line of the padding.
  std::int64_t length;
  std::int64_t first;
  std::int64_t step;
};

/// Which keys count for a query: `values` are added to the scores, or else are 1 or 0.
struct Mask {
  const float* values = nullptr;
  bool is_boolean = false;
};

/// Loops along rows, for the processor's best instruction set. `to` may be `from`, except in
/// copies.
struct RowLoops {
  void (*apply)(const Stage&, Rows from, OutRows to, Extent);
  void (*copy_pieces)(const Pieces& from, OutRows to, Extent);
  /// The extent is that of `from`.
  void (*transpose)(Rows from, OutRows to, Extent);

  void (*standardize)(const float* from, float* to, std::int64_t count, float epsilon);
  void (*softmax)(const float* from, float* to, std::int64_t count);
  void (*log_softmax)(const float* from, float* to, std::int64_t count);
  /// Turns a query's products into the numerators of its softmax, and gives the denominator.
  /// The scores have room for a whole number of vectors.
  float (*weigh_keys)(float* scores, std::int64_t count, float scale, Mask);
  void (*divide)(OutRows rows, const float* by_row, Extent);
};

const RowLoops& row_loops();

}  // namespace tensorkiln::cpu
