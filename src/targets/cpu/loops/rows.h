#pragma once

// What the loops of this folder have in common. No pointer needs to be aligned.

#include <cstdint>
#include <limits>

namespace tensorkiln::cpu {

/// A matrix of float32 whose rows are consecutive in memory. A stride of 0 repeats one row.
template <class T>
struct RowsOf {
  T* data = nullptr;
  std::int64_t stride = 0;

  T* operator[](std::int64_t row) const { return data + row * stride; }
  /// From that element on. Absent rows stay absent.
  RowsOf from(std::int64_t row, std::int64_t column) const {
    return {data == nullptr ? nullptr : (*this)[row] + column, stride};
  }
  RowsOf<const T> read_only() const { return {data, stride}; }
};
using Rows = RowsOf<const float>;
using OutRows = RowsOf<float>;

struct Extent {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

/// `clamp(sum + bias + addend)`: what a product does to its sums while they are in registers.
struct Finish {
  const float* bias = nullptr;  ///< By column.
  Rows addend = {};
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  Finish from(std::int64_t row, std::int64_t column) const {
    return {bias == nullptr ? nullptr : bias + column, addend.from(row, column), low, high};
  }
};

}  // namespace tensorkiln::cpu
