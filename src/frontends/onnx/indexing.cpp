#include "frontends/common/scattering.h"
#include "frontends/onnx/axes.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Update;

constexpr Negative kWraps = Negative::counts_from_end;

Value gather(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  const Value indices = call.tensor(1);
  const std::int64_t axis = b.wrap_axis(x, call.integer("axis", 0));
  const std::optional<Shape> known =
      b.type(indices).elements() == 1 ? call.sizes.known(indices) : std::nullopt;
  const Dim::Bounds range = known ? call.sizes.bounds(known->at(0)) : Dim::Bounds{-1, 0};
  if (range.min < 0 && range.max >= 0) return take(b, x, axis, indices, kWraps);

  // One known place is a view.
  Shape shape = b.shape(x);
  const Dim place = known->at(0) + (range.min < 0 ? shape[axis] : 0);
  const std::string text =
      fmt::format("the index {} to be within an axis of size {}", known->at(0), shape[axis]);
  call.sizes.require(place, text);
  call.sizes.require(shape[axis] - place - 1, text);
  if (place.opt() < 0 || place.opt() >= shape[axis].opt()) return take(b, x, axis, indices, kWraps);
  shape.insert(shape.erase(shape.begin() + axis), b.rank(indices), 1);
  return b.reshape(b.slice(x, axis, place, 1), shape);
}

/// The axis, after checking that the indices fit the others.
std::int64_t element_axis(Builder& b, Call& call, Value x, Value indices) {
  TK_RULE(b.rank(indices) == b.rank(x), "its indices must have {} axes", b.rank(x));
  const std::int64_t axis = b.wrap_axis(x, call.integer("axis", 0));
  for (int other = 0; other < b.rank(x); ++other) {
    if (other == axis) continue;
    call.sizes.require(
        b.size(x, other) - b.size(indices, other),
        fmt::format("indices {} to fit {}", b.type(indices).text(), b.type(x).text()));
  }
  return axis;
}

/// The indices of the leading axes of `x`, which the last axis of `indices` lists.
std::vector<MaybeValue> coordinates(Builder& b, Value x, Value indices, std::int64_t batch_axes) {
  const std::int64_t count = b.size(indices, -1).value();
  TK_RULE(batch_axes >= 0 && batch_axes < b.rank(indices) && count <= b.rank(x) - batch_axes,
          "{} cannot index {}", b.type(indices).text(), b.type(x).text());
  std::vector<MaybeValue> places;
  for (int axis = 0; axis < batch_axes; ++axis) {
    places.emplace_back(along(b, counting(b, b.size(indices, axis)), axis, b.rank(indices) - 1));
  }
  for (std::int64_t i = 0; i < count; ++i)
    places.emplace_back(b.squeeze(b.slice(indices, -1, i, 1), {-1}));
  return places;
}

Update read_update(Call& call) {
  if (call.opset < 16) return Update::replace;
  const std::string name = call.choice("reduction", {"none", "add", "mul", "min", "max"});
  return name == "none" ? Update::replace : parse_enum<Update>(name, "reduction");
}

Value scatter_elements(Builder& b, Call& call) {
  const Value x = call.operand(0);
  const Value indices = call.tensor(1);
  const Value updates = call.sizes.conform(call.operand(2), b.shape(indices));
  return put_along(b, x, element_axis(b, call, x, indices), indices, updates, read_update(call),
                   kWraps);
}

Value scatter_slices(Builder& b, Call& call) {
  const Value x = call.operand(0);
  const Value indices = call.tensor(1);
  const std::vector<MaybeValue> places = coordinates(b, x, indices, 0);
  Shape shape(b.shape(indices).begin(), b.shape(indices).end() - 1);
  shape.insert(shape.end(), b.shape(x).begin() + std::ssize(places), b.shape(x).end());
  return put(b, x, places, call.sizes.conform(call.operand(2), shape), read_update(call), kWraps);
}

/// Writes each sample's new entries into a cache.
Value scatter_tensor(Builder& b, Call& call) {
  const Value cache = call.tensor(0);
  const std::int64_t axis = b.wrap_axis(cache, call.integer("axis", -2));
  Shape shape = b.shape(cache);
  shape[axis] = b.size(call.tensor(1), axis);
  Value places = along(b, counting(b, shape[axis]), axis, b.rank(cache));
  if (call.has(2)) {
    const Value starts = call.sizes.conform(call.operand(2, DType::int64), Shape{shape[0]});
    places = b.add(places, along(b, starts, 0, b.rank(cache)));
  }
  if (call.choice("mode", {"linear", "circular"}) == "circular") {
    places = modulo(b, places, size_value(b, b.size(cache, axis)));
  }
  return put_along(b, cache, axis, b.broadcast(places, shape),
                   call.sizes.conform(call.tensor(1), shape), Update::replace, Negative::is_error);
}

Value triangle(Builder& b, Call& call) {
  const Value x = call.operand(0);
  const Value offsets =
      b.sub(counting(b, b.size(x, -1)), b.unsqueeze(counting(b, b.size(x, -2)), 1));
  const Value limit = call.has(1) ? call.scalar(1) : size_value(b, 0);
  return b.select(call.flag("upper", true) ? b.less(offsets, limit) : b.less(limit, offsets), 0.0,
                  x);
}

Value reverse_sequences(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  const Ints axes =
      wrap_axes({call.integer("batch_axis", 1), call.integer("time_axis", 0)}, b.rank(x));
  const Value given = call.sizes.conform(call.operand(1, DType::int64), Shape{b.size(x, axes[0])});
  const Value lengths = along(b, given, axes[0], b.rank(x));
  const Value times = along(b, counting(b, b.size(x, axes[1])), axes[1], b.rank(x));
  const Value places = b.select(b.less(times, lengths), b.sub(b.sub(lengths, 1.0), times), times);
  return take_along(b, x, axes[1], b.broadcast(places, b.shape(x)), Negative::is_error);
}

const AtLoad kConverters([] {
  define({"Gather"}, ">=1", gather);
  define({"GatherElements"}, ">=11", [](Builder& b, Call& call) {
    const Value x = call.tensor(0);
    return take_along(b, x, element_axis(b, call, x, call.tensor(1)), call.tensor(1), kWraps);
  });
  define({"GatherND"}, ">=11", [](Builder& b, Call& call) {
    const Value x = call.tensor(0);
    const std::int64_t batch_axes = call.opset < 12 ? 0 : call.integer("batch_dims", 0);
    return index(b, x, coordinates(b, x, call.tensor(1), batch_axes), kWraps);
  });
  define({"Scatter"}, ">=9", scatter_elements);
  define({"ScatterElements"}, ">=11", scatter_elements);
  define({"ScatterND"}, ">=11", scatter_slices);
  define({"TensorScatter"}, ">=24", scatter_tensor);
  define({"Trilu"}, ">=14", triangle);
  define({"ReverseSequence"}, ">=10", reverse_sequences);
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
