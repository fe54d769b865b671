#include "frontends/common/indexing.h"
#include "frontends/mxnet/shapes.h"
#include "ops/lines.h"

namespace tensorkiln::frontends::mxnet {
namespace {

using ops::Fn;
using ops::Reduction;

Value reduce(Builder& b, Call& call, Reduction kind, Value x) {
  const Ints named =
      map(call.integers("axis"), [&](std::int64_t axis) { return b.wrap_axis(x, axis); });
  const bool excludes = call.flag("exclude", false);
  Ints axes = row_major(b.rank(x));
  if (!named.empty()) {
    std::erase_if(axes, [&](std::int64_t axis) { return contains(named, axis) == excludes; });
  }
  const bool keeps_axes = call.flag("keepdims", false);
  return axes.empty() ? x : b.reduce(kind, x, axes, keeps_axes);
}

auto reduction(Reduction kind) {
  return [kind](Builder& b, Call& call) { return reduce(b, call, kind, call.input(0)); };
}

auto skipping_nan(Reduction kind, double neutral) {
  return [=](Builder& b, Call& call) {
    const Value x = call.input(0);
    return reduce(b, call, kind, b.select(is_nan(b, x), neutral, x));
  };
}

Value norm(Builder& b, Call& call) {
  const DType dtype = call.set_result_type(call.dtype("out_dtype", call.result_type()));
  const Value x = call.input(0);
  const std::int64_t order = call.integer("ord", 2);
  TK_SUPPORTED(order == 1 || order == 2, "'ord' must be 1 or 2; got {}", order);
  const Value sums =
      reduce(b, call, Reduction::sum, order == 1 ? b.apply(Fn::abs, {x}) : b.mul(x, x));
  return b.cast(order == 1 ? sums : b.apply(Fn::sqrt, {sums}), dtype);
}

auto position(Reduction kind) {
  return [kind](Builder& b, Call& call) {
    const Value x = call.input(0);
    const bool keeps_axes = call.flag("keepdims", false);
    if (!call.has("axis")) {
      const Value place = b.cast(index_of_extreme(b, kind, as_vector(b, x), 0), b.dtype(x));
      return b.reshape(place, Shape(keeps_axes ? b.rank(x) : 0, 1));
    }
    const std::int64_t axis = call.integer("axis");
    const Value places = b.cast(index_of_extreme(b, kind, x, axis), b.dtype(x));
    return keeps_axes ? places : b.squeeze(places, {axis});
  };
}

/// The places of the elements of each line, in order.
struct Sorted {
  Sorted(Builder& b, Call& call, bool ascends) : x(call.input(0)) {
    if (call.is_none("axis")) x = as_vector(b, x);
    axis = b.wrap_axis(x, call.integer("axis", -1));
    places = b.emit(ops::Sort{axis, !call.flag("is_ascend", ascends)}, {x});
  }

  Value values(Builder& b) const { return take_along(b, x, axis, places, Negative::is_error); }

  Value x;
  std::int64_t axis = 0;
  Value places;
};

Values top(Builder& b, Call& call) {
  Sorted sorted(b, call, false);
  const std::int64_t k = call.integer("k", 1);
  const Dim count = k > 0 ? Dim(k) : b.size(sorted.x, sorted.axis);
  const Value all_places = sorted.places;
  sorted.places = checked_slice(b, all_places, sorted.axis, 0, count);
  const DType index_type = call.dtype("dtype", DType::float32);
  const std::string kind = call.choice("ret_typ", {"indices", "value", "both", "mask"});
  if (kind == "value") return {sorted.values(b)};
  if (kind == "indices") return {b.cast(sorted.places, call.set_result_type(index_type))};
  if (kind == "both") {
    const Value values = b.cast(sorted.values(b), call.result_type());
    return {values, b.cast(sorted.places, call.set_result_type(index_type))};
  }
  const Value ranks = b.emit(ops::Sort{sorted.axis}, {all_places});
  const Value mask = b.cast(b.less(ranks, size_value(b, count)), b.dtype(sorted.x));
  return {b.reshape(mask, b.shape(call.input(0)))};
}

Value running_sum(Builder& b, Call& call) {
  const DType dtype = call.set_result_type(call.dtype("dtype", call.result_type()));
  Value x = b.cast(call.input(0), dtype);
  if (!call.has("axis")) x = as_vector(b, x);
  return b.emit(ops::Scan{Reduction::sum, b.wrap_axis(x, call.integer("axis", 0))}, {x});
}

const AtLoad kConverters([] {
  define({"sum", "sum_axis"}, reduction(Reduction::sum));
  define({"mean"}, reduction(Reduction::mean));
  define({"prod"}, reduction(Reduction::product));
  define({"max", "max_axis"}, reduction(Reduction::max));
  define({"min", "min_axis"}, reduction(Reduction::min));
  define({"nansum"}, skipping_nan(Reduction::sum, 0));
  define({"nanprod"}, skipping_nan(Reduction::product, 1));
  define({"norm"}, norm);
  define({"argmax"}, position(Reduction::max));
  define({"argmin"}, position(Reduction::min));
  define({"argmax_channel"}, [](Builder& b, Call& call) {
    const Value x = call.input(0);
    return b.squeeze(b.cast(index_of_extreme(b, Reduction::max, x, 1), b.dtype(x)), {1});
  });
  define({"topk"}, top);
  define({"sort"}, [](Builder& b, Call& call) { return Sorted(b, call, true).values(b); });
  define({"argsort"}, [](Builder& b, Call& call) {
    const Value places = Sorted(b, call, true).places;
    return b.cast(places, call.set_result_type(call.dtype("dtype", DType::float32)));
  });
  define({"_np_cumsum", "cumsum"}, running_sum);
});

}  // namespace
}  // namespace tensorkiln::frontends::mxnet
