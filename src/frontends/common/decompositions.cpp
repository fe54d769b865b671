#include "frontends/common/decompositions.h"

#include <cmath>
#include <numbers>

#include "ops/composite.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace tensorkiln::frontends {
namespace {

using ops::Fn;
using ops::Reduction;

/// Whether a truncating division that left `rest` rounded up.
Value rounded_up(Builder& b, Value rest, Value divisor) {
  const Value signs_differ = b.apply(Fn::bit_xor, {b.less(rest, 0.0), b.less(divisor, 0.0)});
  return b.apply(Fn::bit_and, {signs_differ, logical_not(b, b.equal(rest, 0.0))});
}

Value pad_axis(Builder& b, Value x, std::int64_t axis, const Dim& before, const Dim& after) {
  ops::Pad pad{Shape(b.rank(x), 0), Shape(b.rank(x), 0)};
  pad.before[axis] = before;
  pad.after[axis] = after;
  return b.emit(pad, {x});
}

/// Puts the elements `step` apart from `start`, among zeros, on an axis of that size.
Value spread(Builder& b, Value x, std::int64_t axis, const Dim& start, std::int64_t step,
             const Dim& size) {
  Shape shape = b.shape(x);
  shape[axis] = shape[axis] * step;
  const Dim span = shape[axis] - (step - 1);
  const Value spaced =
      b.reshape(pad_axis(b, b.unsqueeze(x, axis + 1), axis + 1, 0, step - 1), shape);
  return pad_axis(b, b.slice(spaced, axis, 0, span), axis, start, size - start - span);
}

}  // namespace

Value size_value(Builder& b, const Dim& size) {
  if (size.is_static()) return b.constant(Tensor::scalar(DType::int64, size.value()));
  return b.reshape(counting(b, 1, size), {});
}

Value counting(Builder& b, const Dim& count, const Dim& first, const Dim& step) {
  return b.emit(ops::Iota{first, count}, {size_value(b, step)});
}

Value logical_not(Builder& b, Value x) { return b.apply(Fn::bit_not, {b.cast(x, DType::boolean)}); }

Value is_nan(Builder& b, Value x) { return logical_not(b, b.equal(x, x)); }

Value floor_divide(Builder& b, Value x, Value y) {
  const Value rest = b.apply(Fn::rem, {x, y});
  const Value excess = b.cast(rounded_up(b, rest, y), b.dtype(x));
  if (!is_float(b.dtype(x))) return b.sub(b.div(x, y), excess);
  // floor(x / y) is one too high where the quotient rounds up to a whole number.
  const Value whole = b.apply(Fn::round, {b.sub(b.div(b.sub(x, rest), y), excess)});
  return b.select(b.equal(y, 0.0), b.div(x, y), whole);
}

Value modulo(Builder& b, Value x, Value y) {
  const Value rest = b.apply(Fn::rem, {x, y});
  return b.select(rounded_up(b, rest, y), b.add(rest, y), rest);
}

Value clamp(Builder& b, Value x, Builder::Term low, Builder::Term high) {
  return b.min(b.max(x, low), high);
}

Value hard_sigmoid(Builder& b, Value x) {
  return b.mul(clamp(b, b.add(x, 3.0), 0.0, 6.0), 1.0 / 6);
}

Value gelu(Builder& b, Value x) {
  const Value error_function = b.apply(Fn::erf, {b.mul(x, 1 / std::numbers::sqrt2)});
  return b.mul(b.mul(x, 0.5), b.add(error_function, 1.0));
}

Value gelu_tanh(Builder& b, Value x) {
  const Value cubic = b.add(x, b.mul(b.mul(b.mul(x, x), x), 0.044715));
  const Value curve = b.apply(Fn::tanh, {b.mul(cubic, std::sqrt(2 / std::numbers::pi))});
  return b.mul(b.mul(x, 0.5), b.add(curve, 1.0));
}

Value softmax(Builder& b, Value x, std::int64_t axis) {
  return b.emit(ops::Normalize{ops::Normalization::softmax, {b.wrap_axis(x, axis)}}, {x});
}

Value log_softmax(Builder& b, Value x, std::int64_t axis) {
  return b.emit(ops::Normalize{ops::Normalization::log_softmax, {b.wrap_axis(x, axis)}}, {x});
}

Value by_channel(Builder& b, Value vector, int rank) {
  Shape shape(rank - 1, 1);
  shape[0] = b.type(vector).elements();
  return b.reshape(vector, shape);
}

Value scale_and_shift(Builder& b, Value x, MaybeValue scale, MaybeValue shift) {
  if (scale) x = b.mul(x, *scale);
  return shift ? b.add(x, *shift) : x;
}

Value standardize(Builder& b, Value x, const Ints& axes, double epsilon) {
  return b.emit(ops::Normalize{ops::Normalization::standard, axes, epsilon}, {x});
}

Value batch_norm(Builder& b, Value x, Value mean, Value variance, MaybeValue weight,
                 MaybeValue bias, double epsilon) {
  const Value deviation = b.apply(Fn::sqrt, {b.add(variance, epsilon)});
  const Value scale = weight ? b.div(*weight, deviation) : b.div(1.0, deviation);
  const Value offset = b.mul(mean, scale);
  const Value shift = bias ? b.sub(*bias, offset) : b.apply(Fn::neg, {offset});
  return scale_and_shift(b, x, by_channel(b, scale, b.rank(x)), by_channel(b, shift, b.rank(x)));
}

Value matmul(Builder& b, Value x, Value y) {
  if (b.rank(y) == 1) return b.squeeze(matmul(b, x, b.unsqueeze(y, 1)), {-1});
  if (b.rank(x) == 1) return b.squeeze(matmul(b, b.unsqueeze(x, 0), y), {-2});
  if (b.rank(y) == 2) return b.emit(ops::MatMul{}, {x, y});

  const auto leading = [&](Value v) { return Shape(b.shape(v).begin(), b.shape(v).end() - 2); };
  const Shape batch = ops::broadcast_shapes(leading(x), leading(y));
  const auto stretch = [&](Value v) {
    Shape shape = batch;
    shape.insert(shape.end(), {b.size(v, -2), b.size(v, -1)});
    return b.broadcast(v, shape);
  };
  return b.emit(ops::MatMul{}, {stretch(x), stretch(y)});
}

Value adaptive_pool(Builder& b, ops::Pooling kind, Value x, const Shape& sizes) {
  const Shape from = ops::spatial(b.shape(x));
  if (from == sizes) return x;
  if (all_equal(sizes, 1)) {
    const Reduction whole = kind == ops::Pooling::max ? Reduction::max : Reduction::mean;
    return b.reduce(whole, x, iota(2, b.rank(x)));
  }
  Ints window;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const bool divides = from[i].is_static() && sizes[i].is_static() && sizes[i] != 0 &&
                         from[i].divisible_by(sizes[i].value());
    if (!divides) return b.emit(ops::Pool{kind, {}, false, sizes}, {x});
    window.push_back(from[i].value() / sizes[i].value());
  }
  const Ints none(sizes.size(), 0);
  return b.emit(ops::Pool{kind, {window, window, Ints(sizes.size(), 1), none, none}}, {x});
}

Value index_of_extreme(Builder& b, Reduction kind, Value x, std::int64_t axis) {
  axis = b.wrap_axis(x, axis);
  const Dim size = b.size(x, axis);
  const std::int64_t limit = size.bounds().max;
  // A stored table saves a kernel, but must be as long as the axis may ever be.
  constexpr std::int64_t kLongestTable = 1 << 12;
  const Value table = counting(b, limit <= kLongestTable ? Dim(limit) : size);
  const Value places =
      by_channel(b, b.slice(table, 0, 0, size), b.rank(x) - static_cast<int>(axis) + 1);
  const Value wins = b.apply(Fn::bit_or, {b.equal(x, b.reduce(kind, x, {axis})), is_nan(b, x)});
  return b.reduce(Reduction::min, b.select(wins, places, static_cast<double>(limit)), {axis});
}

Value replace_slice(Builder& b, Value x, Value part, std::int64_t axis, const Dim& start,
                    std::int64_t step) {
  axis = b.wrap_axis(x, axis);
  const Dim size = b.size(x, axis);
  const Dim count = b.size(part, axis);
  if (count == 0) return x;
  if (step > 1 && count != 1) {
    const Value marks = b.full(b.shape(part), 1, DType::boolean);
    const Value replaced = spread(b, marks, axis, start, step, size);
    return b.select(replaced, spread(b, part, axis, start, step, size), x);
  }
  Values pieces{part};
  const Dim end = start + count;
  if (start != 0) pieces.insert(pieces.begin(), b.slice(x, axis, 0, start));
  if (end != size) pieces.push_back(b.slice(x, axis, end, size - end));
  return pieces.size() == 1 ? part : b.concat(pieces, axis);
}

}  // namespace tensorkiln::frontends
