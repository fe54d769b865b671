#include "frontends/common/ordering.h"

#include "frontends/common/indexing.h"

namespace tensorkiln::frontends {
namespace {

using ops::Fn;

/// Each element replaced by the one `distance` before it, or else the first.
Value earlier(Builder& b, Value x, std::int64_t axis, std::int64_t distance) {
  return remap(b, x, {{axis, b.max(counting(b, b.size(x, axis), -distance), 0.0)}});
}

/// 1, 2, 4, ... while that is less than the size may be.
Ints doublings(const Dim& size) {
  Ints distances;
  for (std::int64_t rest = size.bounds().max - 1; rest > 0; rest /= 2) {
    distances.push_back(std::int64_t{1} << distances.size());
  }
  return distances;
}

}  // namespace

Value search_sorted(Builder& b, Value sorted, Value values, Side side) {
  const Dim size = b.size(sorted, -1);
  const Value last = size_value(b, size - 1);
  Value start = b.full(b.shape(values), 0, DType::int64);
  Value end = b.broadcast(size_value(b, size), b.shape(values));
  for (std::int64_t open = size.bounds().max; open > 0; open /= 2) {
    const Value middle = b.min(b.apply(Fn::shift_right, {b.add(start, end), 1.0}), last);
    const Value there = b.rank(sorted) == 1
                            ? take(b, sorted, 0, middle, Negative::is_error)
                            : take_along(b, sorted, b.rank(sorted) - 1, middle, Negative::is_error);
    const Value lies_before =
        b.apply(side == Side::left ? Fn::less_equal : Fn::less, {values, there});
    start = b.select(lies_before, start, b.min(b.add(middle, 1.0), end));
    end = b.select(lies_before, b.max(middle, start), end);
  }
  return start;
}

std::pair<Value, Value> running_extreme(Builder& b, ops::Reduction kind, Value x,
                                        std::int64_t axis) {
  const Dim size = b.size(x, axis);
  Value places = b.broadcast(along(b, counting(b, size), axis, b.rank(x)), b.shape(x));
  for (const std::int64_t distance : doublings(size)) {
    const Value before = earlier(b, x, axis, distance);
    const Value best = kind == ops::Reduction::max ? b.max(x, before) : b.min(x, before);
    const Value stays = b.apply(Fn::bit_or, {b.equal(x, best), is_nan(b, x)});
    places = b.select(stays, places, earlier(b, places, axis, distance));
    x = best;
  }
  return {x, places};
}

Value running_log_sum_exp(Builder& b, Value x, std::int64_t axis) {
  const Dim size = b.size(x, axis);
  const Value places = along(b, counting(b, size), axis, b.rank(x));
  for (const std::int64_t distance : doublings(size)) {
    const Value joined = log_add_exp(b, x, earlier(b, x, axis, distance));
    x = b.select(b.less(places, static_cast<double>(distance)), x, joined);
  }
  return x;
}

Value log_add_exp(Builder& b, Value x, Value y) {
  const Value larger = b.max(x, y);
  // Equal infinities have no difference.
  const Value gap = b.select(b.equal(x, y), 0.0, b.sub(b.min(x, y), larger));
  return b.add(larger, b.apply(Fn::log1p, {b.apply(Fn::exp, {gap})}));
}

}  // namespace tensorkiln::frontends
