#include "frontends/common/indexing.h"
#include "frontends/onnx/axes.h"
#include "frontends/onnx/casts.h"
#include "frontends/onnx/special_values.h"
#include "ops/lines.h"
#include "ops/movement.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Fn;
using ops::Reduction;

/// Reductions and sorts do not take uint64. With its top bit flipped it has the order of an int64,
/// and the same step leads back.
Value flip_top_bit(Builder& b, Value x, DType to) {
  return b.cast(b.apply(Fn::bit_xor, {b.cast(x, DType::int64), -0x1p63}), to);
}

Value in_sortable_type(Builder& b, Value x) {
  return b.dtype(x) == DType::uint64 ? flip_top_bit(b, x, DType::int64) : x;
}

/// The minimum of no elements is the type's greatest value, and the maximum its least.
Value extreme_of_nothing(Builder& b, Reduction kind, DType dtype) {
  const bool greatest = kind == Reduction::min;
  if (is_float(dtype)) return b.scalar(greatest ? kInfinity : -kInfinity, dtype);
  const Value least = b.scalar(range_of(element_of(dtype)).first, dtype);
  return greatest ? b.apply(Fn::bit_not, {least}) : least;
}

/// The axes remain, with size 1.
Value reduce(Builder& b, Reduction kind, Value x, const Ints& axes) {
  const DType dtype = b.dtype(x);
  if (axes.empty()) return x;
  if (kind == Reduction::mean && !is_float(dtype)) {
    const Value total = b.reduce(Reduction::sum, b.cast(x, DType::int64), axes);
    return b.cast(b.div(total, size_value(b, product(pick(b.shape(x), axes)))), dtype);
  }
  if (kind != Reduction::min && kind != Reduction::max) return b.reduce(kind, x, axes);
  if (dtype == DType::uint64)
    return flip_top_bit(b, reduce(b, kind, in_sortable_type(b, x), axes), dtype);
  if (product(pick(b.shape(x), axes)) != 0) return b.reduce(kind, x, axes);
  Shape shape = b.shape(x);
  for (const std::int64_t axis : axes) shape[axis] = 1;
  return b.broadcast(extreme_of_nothing(b, kind, dtype), shape);
}

Value sum(Builder& b, Value x, const Ints& axes) { return reduce(b, Reduction::sum, x, axes); }

Value log_sum_exp(Builder& b, Value x, const Ints& axes) {
  const Value highest = reduce(b, Reduction::max, x, axes);
  const Value shift = b.select(b.less(b.apply(Fn::abs, {highest}), kInfinity), highest, 0.0);
  return b.add(b.apply(Fn::log, {sum(b, b.apply(Fn::exp, {b.sub(x, shift)}), axes)}), shift);
}

using Reducer = std::function<Value(Builder&, Value, const Ints&)>;

Reducer plain(Reduction kind) {
  return [kind](Builder& b, Value x, const Ints& axes) { return reduce(b, kind, x, axes); };
}

Reducer in_floats(const Reducer& reducer) {
  return [reducer](Builder& b, Value x, const Ints& axes) {
    const DType dtype = b.dtype(x);
    return b.cast(reducer(b, is_float(dtype) ? x : b.cast(x, DType::float64), axes), dtype);
  };
}

/// The axes are an input from the opset `since`.
void define_reduction(std::string_view name, const Reducer& reducer, std::int64_t since = 18) {
  define({name}, ">=1", [=](Builder& b, Call& call) {
    const Value x = call.operand(0);
    const bool keeps_axes = call.flag("keepdims", true);
    const bool none_means_none = call.opset >= since && call.flag("noop_with_empty_axes");
    const auto over = [&](const Ints& axes) {
      const Value result = reducer(b, x, axes);
      return keeps_axes ? result : b.squeeze(result, axes);
    };
    const MaybeValue axes = call.list("axes", since, 1);
    if (axes && b.size(*axes, 0) != 0) return for_axes(b, call, *axes, b.rank(x), over);
    return over(iota(0, none_means_none ? 0 : b.rank(x)));
  });
}

Converter position_of(Reduction kind) {
  return [kind](Builder& b, Call& call) {
    const Value x = in_sortable_type(b, call.operand(0));
    const std::int64_t axis = b.wrap_axis(x, call.integer("axis", 0));
    const bool takes_last = call.opset >= 12 && call.flag("select_last_index");
    Value place = index_of_extreme(b, kind, takes_last ? flip(b, x, {axis}) : x, axis);
    if (takes_last) place = b.sub(size_value(b, b.size(x, axis) - 1), place);
    return call.flag("keepdims", true) ? place : b.squeeze(place, {axis});
  };
}

Converter running(Reduction kind) {
  return [kind](Builder& b, Call& call) {
    const Value x = call.operand(0);
    const bool is_exclusive = call.flag("exclusive");
    const bool is_reversed = call.flag("reverse");
    return for_axes(b, call, b.reshape(call.scalar(1), {1}), b.rank(x), [&](const Ints& axes) {
      Value terms = is_reversed ? flip(b, x, axes) : x;
      if (is_exclusive) {
        ops::Pad shift{Shape(b.rank(x), 0), Shape(b.rank(x), 0),
                       kind == Reduction::sum ? 0.0 : 1.0};
        shift.before[axes[0]] = 1;
        terms = b.slice(b.emit(shift, {terms}), axes[0], 0, b.size(x, axes[0]));
      }
      const Value totals = b.emit(ops::Scan{kind, axes[0]}, {terms});
      return is_reversed ? flip(b, totals, axes) : totals;
    });
  };
}

Values top(Builder& b, Call& call) {
  call.ignore({"sorted"});  // Sorted is one of the orders that unsorted allows.
  const Value x = call.operand(0);
  const std::int64_t axis = b.wrap_axis(x, call.integer("axis", -1));
  const Dim size = b.size(x, axis);
  const Dim count = call.opset < 10
                        ? call.integer("k")
                        : call.sizes.read_one(call.scalar(1), size.opt(), size.bounds().max);
  call.sizes.require(size - count, fmt::format("{} elements among {}", count, size));
  const bool descends = call.opset < 11 || call.flag("largest", true);
  const Value order = b.emit(ops::Sort{axis, descends}, {in_sortable_type(b, x)});
  const Value places = count.opt() <= size.opt() ? b.slice(order, axis, 0, count)
                                                 : remap(b, order, {{axis, counting(b, count)}});
  return {take_along(b, x, axis, places, Negative::is_error), places};
}

const AtLoad kConverters([] {
  define_reduction("ReduceSum", plain(Reduction::sum), 13);
  define_reduction("ReduceMean", plain(Reduction::mean));
  define_reduction("ReduceProd", plain(Reduction::product));
  define_reduction("ReduceMin", plain(Reduction::min));
  define_reduction("ReduceMax", plain(Reduction::max));
  define_reduction("ReduceL1", [](Builder& b, Value x, const Ints& axes) {
    return sum(b, b.apply(Fn::abs, {x}), axes);
  });
  define_reduction("ReduceSumSquare",
                   [](Builder& b, Value x, const Ints& axes) { return sum(b, b.mul(x, x), axes); });
  define_reduction("ReduceL2", in_floats([](Builder& b, Value x, const Ints& axes) {
                     return b.apply(Fn::sqrt, {sum(b, b.mul(x, x), axes)});
                   }));
  define_reduction("ReduceLogSum", in_floats([](Builder& b, Value x, const Ints& axes) {
                     return b.apply(Fn::log, {sum(b, x, axes)});
                   }));
  define_reduction("ReduceLogSumExp", in_floats(log_sum_exp));
  define({"ArgMax"}, ">=1", position_of(Reduction::max));
  define({"ArgMin"}, ">=1", position_of(Reduction::min));
  define({"CumSum"}, ">=11", running(Reduction::sum));
  define({"CumProd"}, ">=26", running(Reduction::product));
  define({"TopK"}, ">=1", top);
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
