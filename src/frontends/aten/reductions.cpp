#include <cmath>

#include "frontends/aten/call.h"
#include "frontends/common/indexing.h"

namespace tensorkiln::frontends::aten {
namespace {

using ops::Fn;
using ops::Reduction;

/// No axes means all of them. A tensor of rank 0 has none, whichever are named.
Ints reduced_axes(Builder& b, Call& call, Value x) {
  const Ints axes = call.has("dim") ? call.integers("dim") : Ints{};
  return axes.empty() || b.rank(x) == 0 ? row_major(b.rank(x)) : axes;
}

Value reduce(Builder& b, Call& call, Reduction kind, Value x) {
  call.ignore({"dtype"});
  const Ints axes = reduced_axes(b, call, x);
  const bool keep_axes = call.has("keepdim") && call.flag("keepdim");
  return axes.empty() ? x : b.reduce(kind, x, axes, keep_axes);
}

auto reduction(Reduction kind) {
  return [kind](Builder& b, Call& call) { return reduce(b, call, kind, call.operand("self")); };
}

/// `any` is the maximum of truth values, and `all` the minimum.
auto truth(Reduction kind) {
  return [kind](Builder& b, Call& call) {
    const Value x = call.operand("self", DType::boolean);
    if (call.has("dim") && call.sizes("dim").empty()) {  // Here, no axes means none.
      call.ignore({"keepdim"});
      return b.cast(x, call.result().dtype);
    }
    if (b.type(x).elements().bounds().min > 0) {
      return b.cast(reduce(b, call, kind, x), call.result().dtype);
    }
    // No elements have no extreme, but they do have a count.
    const bool is_any = kind == Reduction::max;
    const Value exceptions = b.cast(is_any ? x : logical_not(b, x), DType::int64);
    const Value none = b.equal(reduce(b, call, Reduction::sum, exceptions), 0.0);
    return b.cast(is_any ? logical_not(b, none) : none, call.result().dtype);
  };
}

Value position(Builder& b, Call& call, Reduction kind) {
  call.ignore({"keepdim"});
  const Value x = b.widen(call.tensor("self"));
  const std::int64_t axis = call.has("dim") ? call.integer("dim") : 0;
  const bool whole = !call.has("dim") || b.rank(x) == 0;
  const Value rows = whole ? b.reshape(x, {b.type(x).elements()}) : x;
  return b.reshape(index_of_extreme(b, kind, rows, axis), call.result().shape);
}

auto extreme_and_position(Reduction kind) {
  return [kind](Builder& b, Call& call) {
    return Values{reduce(b, call, kind, call.operand("self")), position(b, call, kind)};
  };
}

Value variance(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const Ints axes = reduced_axes(b, call, x);
  const Value centred = b.sub(x, axes.empty() ? x : b.reduce(Reduction::mean, x, axes));
  const Value squares = reduce(b, call, Reduction::sum, b.mul(centred, centred));
  const Dim count = product(map(axes, [&](std::int64_t axis) { return b.size(x, axis); }));
  const double correction = call.has("correction") ? call.number("correction") : 1;
  const Value freedom = b.sub(b.cast(size_value(b, count), b.dtype(x)), correction);
  return b.div(squares, b.max(freedom, 0.0));
}

Values variance_and_mean(Builder& b, Call& call) {
  return {variance(b, call), reduce(b, call, Reduction::mean, call.operand("self"))};
}

/// `combine(kind, values)` reduces the axes that are wanted.
template <class Combine>
Value norm(Builder& b, Value x, double order, Combine combine) {
  if (order == 2) return b.apply(Fn::sqrt, {combine(Reduction::sum, b.mul(x, x))});
  if (order == 0) return combine(Reduction::sum, b.cast(b.cast(x, DType::boolean), b.dtype(x)));
  const Value sizes = b.apply(Fn::abs, {x});
  if (std::isinf(order)) return combine(order > 0 ? Reduction::max : Reduction::min, sizes);
  if (order == 1) return combine(Reduction::sum, sizes);
  const Value total = combine(Reduction::sum, b.apply(Fn::pow, {sizes, order}));
  return b.apply(Fn::pow, {total, 1 / order});
}

Value vector_norm(Builder& b, Call& call) {
  return norm(b, call.operand("self"), call.number("ord"),
              [&](Reduction kind, Value x) { return reduce(b, call, kind, x); });
}

/// Between vectors along the last axis.
Value distance(Builder& b, Call& call, Value x, Value y) {
  if (b.size(x, -1) == 0) return b.full(call.result().shape, 0, b.dtype(x));
  return norm(b, b.sub(x, y), call.number("p"),
              [&](Reduction kind, Value terms) { return b.reduce(kind, terms, {-1}, false); });
}

Value cross_distances(Builder& b, Call& call) {
  call.ignore({"compute_mode"});  // It only allows a less exact way.
  const Value x = b.unsqueeze(call.operand("x1"), -2);
  return distance(b, call, x, b.unsqueeze(call.operand("x2"), -3));
}

/// Counted from the end, the pairs that start with each row are 1, 2, 3, ... in number.
Value pair_distances(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const Dim& pairs = call.result().shape[0];
  const Value later = counting(b, pairs, pairs - 1, -1);
  const Value root = b.apply(Fn::sqrt, {b.add(b.mul(b.cast(later, DType::float64), 8.0), 1.0)});
  const Value rows = b.cast(b.mul(b.sub(root, 1.0), 0.5), DType::int64);
  const Value columns = b.sub(later, b.div(b.mul(rows, b.add(rows, 1.0)), 2.0));
  const auto from_end = [&](Value count, double last) {
    return take(b, x, 0, b.sub(last, count), Negative::counts_from_end);
  };
  const Value first = from_end(rows, -2);
  return distance(b, call, first, from_end(columns, -1));
}

const AtLoad kConverters([] {
  define({"sum"}, reduction(Reduction::sum));
  define({"mean"}, reduction(Reduction::mean));
  define({"prod"}, reduction(Reduction::product));
  define({"amax", "max.default"}, reduction(Reduction::max));
  define({"amin", "min.default"}, reduction(Reduction::min));
  define({"any"}, truth(Reduction::max));
  define({"all"}, truth(Reduction::min));
  define({"max.dim"}, extreme_and_position(Reduction::max));
  define({"min.dim"}, extreme_and_position(Reduction::min));
  define({"argmax"}, [](Builder& b, Call& call) { return position(b, call, Reduction::max); });
  define({"argmin"}, [](Builder& b, Call& call) { return position(b, call, Reduction::min); });
  define({"var.correction"}, variance);
  define({"var_mean.correction"}, variance_and_mean);
  define({"linalg_vector_norm"}, vector_norm);
  define({"dist"}, [](Builder& b, Call& call) {
    const Value x = call.operand("self");
    return norm(b, b.sub(x, call.operand("other")), call.number("p"),
                [&](Reduction kind, Value terms) { return reduce(b, call, kind, terms); });
  });
  define({"_cdist_forward"}, cross_distances);
  define({"_pdist_forward"}, pair_distances);
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
