#include "frontends/common/selection.h"

#include "frontends/common/indexing.h"
#include "frontends/onnx/call.h"
#include "ops/lines.h"
#include "ops/suppress.h"

namespace tensorkiln::frontends::onnx {
namespace {

Value stack(Builder& b, const Values& vectors, std::int64_t axis) {
  return b.concat(map(vectors, [&](Value vector) { return b.unsqueeze(vector, axis); }), axis);
}

/// The input and the node's axis, or with no axis, all its elements in one.
std::pair<Value, std::int64_t> input_and_axis(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  if (call.has("axis")) return {x, b.wrap_axis(x, call.integer("axis"))};
  return {b.reshape(x, {b.type(x).elements()}), 0};
}

Value compress(Builder& b, Call& call) {
  const auto [x, axis] = input_and_axis(b, call);
  const Value condition = call.tensor(1);
  const Value within = b.slice(condition, 0, 0, min(b.size(condition, 0), b.size(x, axis)));
  return take(b, x, axis, places_of_true(b, within), Negative::is_error);
}

Values unique(Builder& b, Call& call) {
  const auto [x, axis] = input_and_axis(b, call);
  Ints order = iota(0, b.rank(x));
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  const Unique found =
      find_unique(b, b.transpose(b.widen(x), order),
                  call.flag("sorted", true) ? UniqueOrder::sorted : UniqueOrder::first_seen);
  return {take(b, x, axis, found.first, Negative::is_error), found.first, found.inverse,
          found.counts};
}

/// As least corner and greatest corner, from any two opposite ones or from a centre and a size.
Value corners(Builder& b, Call& call, Value boxes) {
  const Value first = b.slice(boxes, 2, 0, 2);
  const Value second = b.slice(boxes, 2, 2, 2);
  if (!call.flag("center_point_box"))
    return b.concat({b.min(first, second), b.max(first, second)}, 2);
  const Value half = b.mul(second, 0.5);
  return b.concat({b.sub(first, half), b.add(first, half)}, 2);
}

/// Each class of each image is suppressed by itself. A result is an image, a class and a box.
Value suppress(Builder& b, Call& call) {
  const Value scores = call.operand(1, DType::float32);
  TK_RULE(b.rank(scores) == 3, "its scores must have three axes");
  const Shape shape = b.shape(scores);
  const Dim lists = shape[0] * shape[1];
  const Value boxes = corners(
      b, call, call.sizes.conform(call.operand(0, DType::float32), {shape[0], shape[2], 4}));
  const Value order = b.emit(ops::Sort{2, true}, {scores});
  const Value ranked =
      index(b, boxes, {along(b, counting(b, shape[0]), 0, 3), order}, Negative::is_error);

  Value groups = b.full(shape, 0, DType::int64);
  if (call.has(4)) {
    const Value least = b.reshape(call.operand(4, DType::float32), {});
    groups =
        b.select(b.less(least, take_along(b, scores, 2, order, Negative::is_error)), groups, -1.0);
  }
  const Value overlap =
      call.has(3) ? b.reshape(call.operand(3, DType::float64), {}) : b.scalar(0, DType::float64);
  const Value kept =
      b.reshape(b.emit(ops::Suppress{}, {b.reshape(ranked, {lists, shape[2], 4}),
                                         b.reshape(groups, {lists, shape[2]}), overlap}),
                shape);
  const Value ranks = b.emit(ops::Scan{ops::Reduction::sum, 2}, {b.cast(kept, DType::int64)});
  const Value is_early =
      b.apply(ops::Fn::less_equal, {ranks, call.has(2) ? call.scalar(2) : size_value(b, 0)});
  const Values at = coordinates_of_true(b, b.apply(ops::Fn::bit_and, {kept, is_early}));
  return stack(b, {at[0], at[1], index(b, order, {at[0], at[1], at[2]}, Negative::is_error)}, 1);
}

const AtLoad kConverters([] {
  define({"NonZero"}, ">=9", [](Builder& b, Call& call) {
    const Value x = call.tensor(0);
    return stack(b, coordinates_of_true(b, b.rank(x) == 0 ? b.reshape(x, {1}) : x), 0);
  });
  define({"Compress"}, ">=9", compress);
  define({"Unique"}, ">=11", unique);
  define({"NonMaxSuppression"}, ">=10", suppress);
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
