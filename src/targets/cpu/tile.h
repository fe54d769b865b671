#pragma once

#include "ir/dtype.h"

namespace tensorkiln::cpu {

/// A small matrix of a tensor's elements. Kernels work on it as dense and row-major.
struct Tile {
  std::byte* data = nullptr;
  DType dtype = DType::float32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;  ///< In elements.
  std::int64_t column_stride = 0;

  bool operator==(const Tile&) const = default;

  /// Whether the elements lie in that form already, with that type.
  bool is_dense(DType wanted) const;
  /// `T` is float, double or int64.
  template <class T>
  void gather(T* to) const;
  template <class T>
  void scatter(const T* from) const;
};

}  // namespace tensorkiln::cpu
