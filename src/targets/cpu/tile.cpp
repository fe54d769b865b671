#include "targets/cpu/tile.h"

#include <cstring>

#include "ir/elements.h"

namespace tensorkiln::cpu {
namespace {

/// Rows shorter than this are not worth a call each.
constexpr std::int64_t kShortRow = 8;

struct Strides {
  std::int64_t row;
  std::int64_t column;
};

void copy_floats(const float* from, Strides in, float* to, Strides out, std::int64_t rows,
                 std::int64_t columns) {
  if (columns < kShortRow && rows > columns) {
    return copy_floats(from, {in.column, in.row}, to, {out.column, out.row}, columns, rows);
  }
  for (std::int64_t row = 0; row < rows; ++row, from += in.row, to += out.row) {
    if (in.column == 1 && out.column == 1) {
      std::memcpy(to, from, columns * sizeof(float));
    } else if (in.column == 0 && out.column == 1) {
      std::fill_n(to, columns, *from);
    } else {
      for (std::int64_t i = 0; i < columns; ++i) to[i * out.column] = from[i * in.column];
    }
  }
}

Run row_of(const Tile& tile, std::int64_t row) {
  return {tile.data + row * tile.row_stride * bytes_of(tile.dtype), tile.column_stride, tile.dtype};
}

}  // namespace

float* Tile::in_place() const {
  const bool dense = (columns == 1 || column_stride == 1) && (rows == 1 || row_stride == columns);
  return dtype == DType::float32 && dense ? reinterpret_cast<float*>(data) : nullptr;
}

void Tile::gather(float* to) const {
  if (dtype == DType::float32) {
    return copy_floats(reinterpret_cast<const float*>(data), {row_stride, column_stride}, to,
                       {columns, 1}, rows, columns);
  }
  for (std::int64_t row = 0; row < rows; ++row)
    load(row_of(*this, row), columns, to + row * columns);
}

void Tile::scatter(const float* from) const {
  if (dtype == DType::float32) {
    return copy_floats(from, {columns, 1}, reinterpret_cast<float*>(data),
                       {row_stride, column_stride}, rows, columns);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    store(from + row * columns, columns, row_of(*this, row));
  }
}

}  // namespace tensorkiln::cpu
