#include "frontends/common/selection.h"

#include "frontends/common/control.h"
#include "frontends/common/indexing.h"
#include "ops/lines.h"
#include "ops/movement.h"
#include "ops/suppress.h"
#include "support/limits.h"

namespace tensorkiln::frontends {
namespace {

Value at(Builder& b, Value x, Value places) { return take(b, x, 0, places, Negative::is_error); }

Value order_by(Builder& b, Value keys, bool descending = false) {
  return b.emit(ops::Sort{0, descending}, {keys});
}

}  // namespace

Value places_of_true(Builder& b, Value x, const MaybeDim& count) {
  const Dim length = b.type(x).elements();
  const Value mask = b.cast(b.reshape(x, {length}), DType::boolean);
  const Dim found = count ? *count : b.unknown_size(0, length.bounds().max, length.opt());
  measure(b, b.reduce(ops::Reduction::sum, b.cast(mask, DType::int64), {0}), found);
  return b.slice(order_by(b, mask, true), 0, 0, found);
}

Values coordinates_of_true(Builder& b, Value x, const MaybeDim& count) {
  Value rest = places_of_true(b, x, count);
  Values coordinates(b.rank(x));
  for (int axis = b.rank(x) - 1; axis >= 0; --axis) {
    const Value size = size_value(b, b.size(x, axis));
    coordinates[axis] = axis == 0 ? rest : b.apply(ops::Fn::rem, {rest, size});
    rest = b.div(rest, size);
  }
  return coordinates;
}

Value non_max_suppression(Builder& b, Value boxes, Value scores, MaybeValue groups, Value threshold,
                          const MaybeDim& count) {
  const Value order = order_by(b, scores, true);
  Value ids = b.full({b.size(boxes, 0)}, 0, DType::int64);
  if (groups) {
    // A negative number is a group like any other here.
    ids = b.cast(at(b, *groups, order), DType::int64);
    ids = b.select(b.less(ids, 0.0), b.sub(b.mul(ids, -2.0), 1.0), b.mul(ids, 2.0));
  }
  const Value kept =
      b.emit(ops::Suppress{}, {b.unsqueeze(at(b, boxes, order), 0), b.unsqueeze(ids, 0),
                               b.cast(b.reshape(threshold, {}), DType::float64)});
  return at(b, order, places_of_true(b, kept, count));
}

Unique find_unique(Builder& b, Value x, UniqueOrder order, const MaybeDim& count) {
  const Dim length = b.size(x, 0);
  const std::int64_t width = product(Shape(b.shape(x).begin() + 1, b.shape(x).end())).value();
  const Value rows = b.reshape(x, {length, width});
  TK_REQUIRE(UnsupportedError, width <= limits::kPieces || order == UniqueOrder::consecutive,
             "it compares slices of {} elements, and the limit is {}", width, limits::kPieces);

  // Stable sorts from the last column to the first order the rows as a dictionary would.
  Value places = counting(b, length);
  for (std::int64_t column = width - 1; column >= 0 && order != UniqueOrder::consecutive;
       --column) {
    const Value keys = b.reshape(b.slice(rows, 1, column, 1), {length});
    places = at(b, places, order_by(b, at(b, keys, places)));
  }
  const Value previous = at(b, places, b.max(counting(b, length, -1), 0.0));
  const Value same = b.cast(b.equal(at(b, rows, places), at(b, rows, previous)), DType::int64);
  const Value starts =
      b.max(b.less(b.reduce(ops::Reduction::sum, same, {1}, false), static_cast<double>(width)),
            b.equal(counting(b, length), 0.0));

  const Value begins = places_of_true(b, starts, count);
  const Value limits = b.concat({begins, b.reshape(size_value(b, length), {1})}, 0);
  const Value groups = b.sub(b.emit(ops::Scan{}, {b.cast(starts, DType::int64)}), 1.0);
  const Unique sorted{at(b, places, begins), at(b, groups, order_by(b, places)),
                      b.sub(b.slice(limits, 0, 1, b.size(begins, 0)), begins)};
  if (order != UniqueOrder::first_seen) return sorted;
  const Value seen = order_by(b, sorted.first);
  return {at(b, sorted.first, seen), at(b, order_by(b, seen), sorted.inverse),
          at(b, sorted.counts, seen)};
}

}  // namespace tensorkiln::frontends
