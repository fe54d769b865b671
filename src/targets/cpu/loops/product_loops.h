#pragma once

#include "targets/cpu/loops/rows.h"

namespace tensorkiln::cpu {

/// `out = finish(left x panel)`, where the panel is a few vectors wide. Depth is counted in words
/// of four bytes, each a float32 or two bfloat16 that follow each other in depth.
struct Block {
  Rows left;
  Rows panel;  ///< Its rows can be read to a whole number of vectors.
  OutRows out = {};
  Extent extent = {};
  std::int64_t depth = 0;
  bool adds = false;  ///< To what `out` holds.
  Finish finish = {};
  const float* next_panel = nullptr;  ///< Of the same size, to be fetched meanwhile.
};

/// Matrix products in one type, for the processor's best instruction set.
struct ProductLoops {
  std::int64_t lanes;
  std::int64_t widest_panel;
  std::int64_t per_word;
  void (*multiply)(const Block&);
  /// For bfloat16: makes each two rows of a panel one.
  void (*narrow_panel)(Rows from, OutRows to, Extent) = nullptr;
};

/// Those for bfloat16 if that is allowed and the processor multiplies it, else for float32.
const ProductLoops& product_loops(bool allows_bfloat16);

}  // namespace tensorkiln::cpu
