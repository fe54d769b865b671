#include "targets/cpu/tile.h"

#include <cstring>
#include <utility>

#include "ir/elements.h"
#include "targets/cpu/loops/integer_loops.h"
#include "targets/cpu/loops/row_loops.h"

namespace tensorkiln::cpu {
namespace {

/// Rows shorter than this are not worth a call each.
constexpr std::int64_t kShortRow = 8;

struct Strides {
  std::int64_t row;
  std::int64_t column;
};

template <class T>
void copy_rows(const T* from, Strides in, T* to, Strides out, std::int64_t rows,
               std::int64_t columns) {
  if (rows > 1 && in.column == 1 && out.column == 1 && in.row == columns && out.row == columns) {
    columns *= std::exchange(rows, 1);
  }
  if constexpr (std::is_same_v<T, float>) {
    if (in.row == 1 && in.column > 1 && out.column == 1) {
      return row_loops().transpose({from, in.column}, {to, out.row}, {columns, rows});
    }
    if (out.row == 1 && out.column > 1 && in.column == 1) {
      return row_loops().transpose({from, in.row}, {to, out.column}, {rows, columns});
    }
  }
  if (columns < kShortRow && rows > columns) {
    return copy_rows(from, {in.column, in.row}, to, {out.column, out.row}, columns, rows);
  }
  for (std::int64_t row = 0; row < rows; ++row, from += in.row, to += out.row) {
    if (in.column == 1 && out.column == 1) {
      std::memcpy(to, from, columns * sizeof(T));
    } else if (in.column == 0 && out.column == 1) {
      std::fill_n(to, columns, *from);
    } else {
      for (std::int64_t i = 0; i < columns; ++i) to[i * out.column] = from[i * in.column];
    }
  }
}

template <class T>
constexpr DType kTypeOf = std::is_same_v<T, float> ? DType::float32 : kCarrierType<T>;

Run row_of(const Tile& tile, std::int64_t row) {
  return {tile.data + row * tile.row_stride * bytes_of(tile.dtype), tile.column_stride, tile.dtype};
}

template <class T>
void load_row(const Run& row, std::int64_t count, T* to) {
  if constexpr (std::is_same_v<T, float>) {
    if (row.dtype == DType::int8 && row.stride == 1) {
      return convert(reinterpret_cast<const std::int8_t*>(row.data), to, count);
    }
  }
  load(row, count, to);
}

template <class T>
void store_row(const T* from, std::int64_t count, const Run& row) {
  if constexpr (std::is_same_v<T, float>) {
    if (row.dtype == DType::int8 && row.stride == 1) {
      return convert(from, reinterpret_cast<std::int8_t*>(row.data), count);
    }
  }
  store(from, count, row);
}

}  // namespace

bool Tile::is_dense(DType wanted) const {
  return dtype == wanted && (columns == 1 || column_stride == 1) &&
         (rows == 1 || row_stride == columns);
}

template <class T>
void Tile::gather(T* to) const {
  if (dtype == kTypeOf<T>) {
    return copy_rows(reinterpret_cast<const T*>(data), {row_stride, column_stride}, to,
                     {columns, 1}, rows, columns);
  }
  for (std::int64_t row = 0; row < rows; ++row)
    load_row(row_of(*this, row), columns, to + row * columns);
}

template <class T>
void Tile::scatter(const T* from) const {
  if (dtype == kTypeOf<T>) {
    return copy_rows(from, {columns, 1}, reinterpret_cast<T*>(data), {row_stride, column_stride},
                     rows, columns);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    store_row(from + row * columns, columns, row_of(*this, row));
  }
}

template void Tile::gather(float*) const;
template void Tile::gather(double*) const;
template void Tile::gather(std::int64_t*) const;
template void Tile::scatter(const float*) const;
template void Tile::scatter(const double*) const;
template void Tile::scatter(const std::int64_t*) const;

}  // namespace tensorkiln::cpu
