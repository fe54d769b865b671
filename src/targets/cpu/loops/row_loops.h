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
  /// Only beside bfloat16. Rounds to that, after a stage without an activation if there is one, and
  /// fills each row with zeros to whole vectors.
  void (*narrow)(const Stage*, Rows from, OutRows to, Extent);
  /// Writes the products' type, from `column` on.
  void (*copy_pieces)(const Pieces& from, OutRows to, std::int64_t column, Extent);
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

/// With `per_word` 2, those that go beside products in bfloat16; see ProductLoops. Their
/// activations and weights of keys are rougher.
const RowLoops& row_loops(std::int64_t per_word = 1);

}  // namespace tensorkiln::cpu
