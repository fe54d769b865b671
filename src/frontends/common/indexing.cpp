#include "frontends/common/indexing.h"

#include "ops/gather.h"

namespace tensorkiln::frontends {
namespace {

Value gather(Builder& b, Value x, const Ints& axes, Values indices, Negative negative) {
  indices.insert(indices.begin(), x);
  return b.emit(ops::Gather{axes, negative == Negative::counts_from_end}, indices);
}

/// `shape` with `count` of its axes from `first` replaced by `inner`, which is led by ones to fill
/// `width` axes.
Shape spliced(Shape shape, std::int64_t first, std::int64_t count, Shape inner,
              std::int64_t width) {
  inner.insert(inner.begin(), width - std::ssize(inner), 1);
  const auto rest = shape.erase(shape.begin() + first, shape.begin() + first + count);
  shape.insert(rest, inner.begin(), inner.end());
  return shape;
}

}  // namespace

Value along(Builder& b, Value vector, std::int64_t axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = b.size(vector, 0);
  return b.reshape(vector, shape);
}

Indexing::Indexing(Builder& b, Value x, const std::vector<MaybeValue>& given)
    : source(x), order(row_major(b.rank(x))) {
  Ints indexed;
  Shape common;
  for (std::int64_t axis = 0; axis < std::ssize(given); ++axis) {
    if (!given[axis]) continue;
    const DType dtype = b.dtype(*given[axis]);
    TK_RULE(dtype == DType::int64 || dtype == DType::int32,
            "an index must be int32 or int64; got {}", dtype);
    indexed.push_back(b.wrap_axis(x, axis));
    indices.push_back(b.cast(*given[axis], DType::int64));
    common = ops::broadcast_shapes(common, b.shape(indices.back()));
  }
  TK_RULE(!indexed.empty(), "no axis is indexed");

  const auto count = std::ssize(indexed);
  std::int64_t first = indexed[0];
  if (indexed.back() - first >= count) {
    std::stable_partition(order.begin(), order.end(),
                          [&](std::int64_t axis) { return contains(indexed, axis); });
    source = b.transpose(x, order);
    first = 0;
  }
  const Shape whole = b.shape(source);
  const std::int64_t width = std::max(count, std::ssize(common));
  source = b.reshape(source, spliced(whole, first, count, pick(b.shape(x), indexed), width));
  axes = iota(first + width - count, first + width);
  for (Value& each : indices) {
    each = b.reshape(each, spliced(Shape(whole.size(), 1), first, count, b.shape(each), width));
  }
  gathered = spliced(whole, first, count, common, width);
  result = spliced(whole, first, count, common, std::ssize(common));
}

Value index(Builder& b, Value x, const std::vector<MaybeValue>& indices, Negative negative) {
  const Indexing where(b, x, indices);
  return b.reshape(gather(b, where.source, where.axes, where.indices, negative), where.result);
}

Value take(Builder& b, Value x, std::int64_t axis, Value indices, Negative negative) {
  std::vector<MaybeValue> by_axis(axis);
  by_axis.emplace_back(indices);
  return index(b, x, by_axis, negative);
}

Value take_along(Builder& b, Value x, std::int64_t axis, Value indices, Negative negative) {
  for (int other = 0; other < b.rank(x); ++other) {
    const Dim size = b.size(indices, other);
    if (other != axis && size != b.size(x, other)) x = b.slice(x, other, 0, size);
  }
  return gather(b, x, {axis}, {b.cast(indices, DType::int64)}, negative);
}

Value remap(Builder& b, Value x, const std::map<std::int64_t, Value>& places) {
  Ints axes;
  Values indices;
  for (const auto& [axis, vector] : places) {
    axes.push_back(axis);
    indices.push_back(along(b, vector, axis, b.rank(x)));
  }
  return axes.empty() ? x : gather(b, x, axes, indices, Negative::is_error);
}

Diagonal::Diagonal(Builder& b, Value x, std::int64_t rows, std::int64_t columns, const Dim& offset,
                   const Dim& count)
    : order(row_major(b.rank(x))), indices(b.rank(x) - 2) {
  std::erase_if(order, [&](std::int64_t axis) { return axis == rows || axis == columns; });
  order.insert(order.end(), {rows, columns});
  indices.emplace_back(counting(b, count, max(0 - offset, 0)));
  indices.emplace_back(counting(b, count, max(offset, 0)));
}

Value flattened(Builder& b, Value x) { return b.reshape(x, {b.type(x).elements()}); }

Value flip(Builder& b, Value x, const Ints& axes) {
  std::map<std::int64_t, Value> places;
  for (const std::int64_t axis : axes) {
    const Dim size = b.size(x, axis);
    if (size != 1) places[axis] = counting(b, size, size - 1, -1);
  }
  return remap(b, x, places);
}

Value padded_places(Builder& b, Border border, const Dim& size, const Dim& before,
                    const Dim& after) {
  const Dim count = before + size + after;
  if (border == Border::circular) {
    // What is cropped does not come round again.
    const Value kept = size_value(b, size + min(before, 0) + min(after, 0));
    const Value places = modulo(b, counting(b, count, 0 - max(before, 0)), kept);
    return b.add(places, size_value(b, 0 - min(before, 0)));
  }
  const Value places = counting(b, count, 0 - before);
  const Value last = size_value(b, size - 1);
  if (border == Border::replicate) return clamp(b, places, 0.0, last);
  const auto magnitude = [&](Value value) { return b.apply(ops::Fn::abs, {value}); };
  return b.sub(last, magnitude(b.sub(last, magnitude(places))));
}

}  // namespace tensorkiln::frontends
