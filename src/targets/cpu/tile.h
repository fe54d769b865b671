#pragma once

#include "ir/dtype.h"

namespace tensorkiln::cpu {

/// A small matrix of a tensor's elements. Kernels work on it as dense, row-major float32.
struct Tile {
  std::byte* data = nullptr;
  DType dtype = DType::float32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;  ///< In elements.
  std::int64_t column_stride = 0;

  bool operator==(const Tile&) const = default;

  /// The elements where they lie, if they are in the working form already; else null.
  float* in_place() const;
  void gather(float* to) const;
  void scatter(const float* from) const;
};

}  // namespace tensorkiln::cpu
