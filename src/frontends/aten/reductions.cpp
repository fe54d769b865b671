#include <cmath>

#include "frontends/aten/call.h"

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
    return b.cast(reduce(b, call, kind, x), call.result().dtype);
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

Value vector_norm(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const double order = call.number("ord");
  if (order == 2) return b.apply(Fn::sqrt, {reduce(b, call, Reduction::sum, b.mul(x, x))});
  if (order == 0)
    return reduce(b, call, Reduction::sum, b.cast(b.cast(x, DType::boolean), b.dtype(x)));
  const Value sizes = b.apply(Fn::abs, {x});
  if (std::isinf(order)) return reduce(b, call, order > 0 ? Reduction::max : Reduction::min, sizes);
  if (order == 1) return reduce(b, call, Reduction::sum, sizes);
  const Value total = reduce(b, call, Reduction::sum, b.apply(Fn::pow, {sizes, order}));
  return b.apply(Fn::pow, {total, 1 / order});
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
  define({"linalg_vector_norm"}, vector_norm);
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
