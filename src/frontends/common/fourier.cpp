#include "frontends/common/fourier.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "ops/movement.h"

namespace tensorkiln::frontends {
namespace {

using ops::Fn;

/// Up to here one matmul is faster than two with the transposes between them.
constexpr std::int64_t kLongestDirect = 512;

/// The part of a transform that is wanted, along the last axis but one.
struct Transform {
  Dim length;
  Direction direction;
  Dim results = length;
  std::int64_t parts = 2;
};

Value transform(Builder& b, Value x, const Transform& wanted);

Value resized(Builder& b, Value x, std::int64_t axis, const Dim& size) {
  axis = b.wrap_axis(x, axis);
  if (const Dim kept = min(size, b.size(x, axis)); kept != b.size(x, axis)) {
    x = b.slice(x, axis, 0, kept);
  }
  ops::Pad pad{Shape(b.rank(x), 0), Shape(b.rank(x), 0)};
  pad.after[axis] = size - b.size(x, axis);
  return pad.after[axis] == 0 ? x : b.emit(pad, {x});
}

/// `x` with other axes in place of its last `count`.
Value with_last_axes(Builder& b, Value x, int count, const Shape& last) {
  Shape shape(b.shape(x).begin(), b.shape(x).end() - count);
  shape.insert(shape.end(), last.begin(), last.end());
  return b.reshape(x, shape);
}

/// The roots of unity of that order, to the integer `powers`. The exact remainder keeps the digits.
Value roots(Builder& b, Value powers, const Dim& order, Direction direction, DType dtype) {
  const Value whole = size_value(b, order);
  const Value turns = b.div(b.cast(b.apply(Fn::rem, {powers, whole}), DType::float64),
                            b.cast(whole, DType::float64));
  const double turn = (direction == Direction::forward ? -2 : 2) * std::numbers::pi;
  const Value angles = b.unsqueeze(b.mul(turns, turn), -1);
  return b.concat(
      {b.cast(b.apply(Fn::cos, {angles}), dtype), b.cast(b.apply(Fn::sin, {angles}), dtype)}, -1);
}

Value times_table(Builder& b, const Dim& rows, const Dim& columns) {
  return b.mul(b.unsqueeze(counting(b, rows), 1), counting(b, columns));
}

Value times_i(Builder& b, Value x) {
  return b.concat({b.apply(Fn::neg, {b.slice(x, -1, 1, 1)}), b.slice(x, -1, 0, 1)}, -1);
}

Value by_matrix(Builder& b, Value x, const Transform& wanted) {
  const Dim given = b.size(x, -2) * b.size(x, -1);
  const Value powers = b.unsqueeze(times_table(b, b.size(x, -2), wanted.results), 1);
  Value matrix = roots(b, powers, wanted.length, wanted.direction, b.dtype(x));
  if (b.size(x, -1) == 2) matrix = b.concat({matrix, times_i(b, matrix)}, 1);
  matrix = b.reshape(b.slice(matrix, -1, 0, wanted.parts), {given, wanted.results * wanted.parts});
  return with_last_axes(b, matmul(b, with_last_axes(b, x, 2, {given}), matrix), 1,
                        {wanted.results, wanted.parts});
}

/// Cooley and Tukey's step: down the columns of a matrix of the elements, then along its rows.
Value by_factors(Builder& b, Value x, const Dim& rows, const Dim& columns,
                 const Transform& wanted) {
  const Dim parts = b.size(x, -1);
  x = with_last_axes(b, resized(b, x, -2, wanted.length), 2, {rows, columns, parts});
  x = transform(b, b.swap_axes(x, -3, -2), {rows, wanted.direction});
  x = complex_multiply(
      b, x, roots(b, times_table(b, columns, rows), wanted.length, wanted.direction, b.dtype(x)));
  // A varying factor is only split off to be done by a matrix.
  x = (columns.is_static() ? transform : by_matrix)(
      b, b.swap_axes(x, -3, -2), {columns, wanted.direction, columns, wanted.parts});
  x = with_last_axes(b, b.swap_axes(x, -3, -2), 3, {wanted.length, wanted.parts});
  return b.slice(x, -2, 0, wanted.results);
}

/// Bluestein's way, for lengths with no known factor: a convolution with a chirp, which is done by
/// transforms of a length that has one.
Value by_convolution(Builder& b, Value x, const Transform& wanted) {
  const Dim& length = wanted.length;
  const auto side = static_cast<std::uint64_t>(std::sqrt(2.0 * static_cast<double>(length.opt())));
  const std::int64_t rows = std::clamp<std::int64_t>(std::bit_ceil(side), 32, kLongestDirect);
  Dim columns = ceil_div(length * 2 - 1, rows);
  if (columns.is_static()) columns = std::bit_ceil(static_cast<std::uint64_t>(columns.value()));
  const Dim padded = columns * rows;
  const auto padded_transform = [&](Value operand, Direction direction) {
    const Transform whole{padded, direction};
    return by_factors(b, operand, rows, columns, whole);
  };
  const auto chirp = [&](Value places, Direction direction) {
    return roots(b, b.mul(places, places), length * 2, direction, b.dtype(x));
  };
  const Direction opposite =
      wanted.direction == Direction::forward ? Direction::inverse : Direction::forward;
  const Value distances = b.min(counting(b, padded), counting(b, padded, padded, -1));
  const Value filter = b.div(padded_transform(chirp(distances, opposite), Direction::forward),
                             b.cast(size_value(b, padded), b.dtype(x)));

  const Value rising = chirp(counting(b, b.size(x, -2)), wanted.direction);
  x = b.size(x, -1) == 1 ? b.mul(x, rising) : complex_multiply(b, x, rising);
  x = complex_multiply(b, padded_transform(x, Direction::forward), filter);
  x = b.slice(padded_transform(x, Direction::inverse), -2, 0, wanted.results);
  x = complex_multiply(b, x, chirp(counting(b, wanted.results), wanted.direction));
  return b.slice(x, -1, 0, wanted.parts);
}

Value transform(Builder& b, Value x, const Transform& wanted) {
  if (wanted.length.bounds().max <= kLongestDirect) return by_matrix(b, x, wanted);
  if (!wanted.length.is_static()) return by_convolution(b, x, wanted);
  const std::int64_t length = wanted.length.value();
  auto factor = static_cast<std::int64_t>(std::sqrt(static_cast<double>(length)));
  while (length % factor != 0) --factor;
  if (factor == 1) return by_convolution(b, x, wanted);
  return by_factors(b, x, factor, length / factor, wanted);
}

/// Cuts the axis to at most `most` elements, and brings it next to the parts.
Value as_lines(Builder& b, Value x, std::int64_t axis, const Dim& most) {
  TK_RULE(is_float(b.dtype(x)) && b.rank(x) >= 2 && (b.size(x, -1) == 1 || b.size(x, -1) == 2),
          "a Fourier transform needs floats with a last axis of size 1 or 2; got {}",
          b.type(x).text());
  TK_RULE(b.wrap_axis(x, axis) < b.rank(x) - 1, "the last axis cannot be transformed");
  return b.swap_axes(b.slice(x, axis, 0, min(most, b.size(x, axis))), axis, -2);
}

}  // namespace

Value dft(Builder& b, Value x, std::int64_t axis, const Dim& length, Direction direction) {
  return b.swap_axes(transform(b, as_lines(b, x, axis, length), {length, direction}), axis, -2);
}

Value half_dft(Builder& b, Value x, std::int64_t axis, const Dim& length, Direction direction) {
  const Transform wanted{length, direction, floor_div(length, Dim(2)) + 1};
  return b.swap_axes(transform(b, as_lines(b, x, axis, length), wanted), axis, -2);
}

Value symmetric_dft(Builder& b, Value x, std::int64_t axis, const Dim& length,
                    Direction direction) {
  const Value lines = as_lines(b, x, axis, floor_div(length, Dim(2)) + 1);
  // An element also stands for its mirror image, unless that is itself.
  const Value doubled = b.unsqueeze(counting(b, b.size(lines, -2), 0, 2), 1);
  const Value has_twin = b.cast(b.apply(Fn::rem, {doubled, size_value(b, length)}), DType::boolean);
  const Value weighted = b.mul(lines, b.add(b.cast(has_twin, b.dtype(x)), 1.0));
  return b.swap_axes(transform(b, weighted, {length, direction, length, 1}), axis, -2);
}

Value complex_multiply(Builder& b, Value x, Value y) {
  return b.add(b.mul(b.slice(x, -1, 0, 1), y), b.mul(b.slice(x, -1, 1, 1), times_i(b, y)));
}

}  // namespace tensorkiln::frontends
