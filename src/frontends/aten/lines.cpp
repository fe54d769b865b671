#include "ops/lines.h"

#include <limits>

#include "frontends/aten/call.h"
#include "frontends/common/indexing.h"
#include "frontends/common/ordering.h"

namespace tensorkiln::frontends::aten {
namespace {

auto running(ops::Reduction kind) {
  return [kind](Builder& b, Call& call) {
    call.ignore({"dtype"});
    const Type& result = call.result();
    const Value x = b.widen(b.cast(call.with_axes("self"), result.dtype));
    const ops::Scan scan{kind, b.wrap_axis(x, call.integer("dim"))};
    return b.reshape(b.emit(scan, {x}), result.shape);
  };
}

/// The first elements in sorted order, as many as the result holds, and their places.
Values sorted(Builder& b, Call& call, std::string_view descending) {
  call.ignore({"stable", "sorted", "k"});  // The order is always the stable one.
  const Value x = call.with_axes("self");
  const Shape& shape = call.result().shape;
  const std::int64_t axis = b.wrap_axis(x, call.integer("dim"));
  const Value order = b.emit(ops::Sort{axis, call.flag(descending)}, {x});
  const Value places = shape.empty() ? order : b.slice(order, axis, 0, shape[axis]);
  return {b.reshape(take_along(b, x, axis, places, Negative::is_error), shape),
          b.reshape(places, shape)};
}

auto running_best(ops::Reduction kind) {
  return [kind](Builder& b, Call& call) {
    const Value x = b.widen(call.with_axes("self"));
    const auto [best, places] = running_extreme(b, kind, x, b.wrap_axis(x, call.integer("dim")));
    return Values{b.reshape(best, call.result().shape), b.reshape(places, call.result().shape)};
  };
}

Value logcumsumexp(Builder& b, Call& call) {
  const Value x = b.widen(b.cast(call.with_axes("self"), call.result().dtype));
  const std::int64_t axis = b.wrap_axis(x, call.integer("dim"));
  return b.reshape(running_log_sum_exp(b, x, axis), call.result().shape);
}

/// The lines of which one element is chosen by its rank. With no axis, the whole tensor is one.
struct Ranking {
  Ranking(Builder& b, Call& call) : x(b.widen(call.with_axes("self"))) {
    call.ignore({"keepdim"});
    if (call.has("dim")) {
      axis = b.wrap_axis(x, call.integer("dim"));
    } else {
      x = b.reshape(x, {b.type(x).elements()});
    }
    order = b.emit(ops::Sort{axis, false}, {x});
  }

  /// The element of that rank in each line, and if the operator gives it, its place.
  Values choose(Builder& b, const Call& call, Value rank) const {
    Shape one_each = b.shape(x);
    one_each[axis] = 1;
    const Value place = take_along(b, order, axis, b.broadcast(rank, one_each), Negative::is_error);
    const Shape& shape = call.result().shape;
    Values results{b.reshape(take_along(b, x, axis, place, Negative::is_error), shape)};
    if (call.results().size() > 1) results.push_back(b.reshape(place, shape));
    return results;
  }

  Value x;
  std::int64_t axis = 0;
  Value order;
};

/// The lower of two middle elements. NaN sorts last.
auto median(bool skips_nan) {
  return [skips_nan](Builder& b, Call& call) {
    if (!call.has("dim") && b.type(call.tensor("self")).elements() == 0) {
      TK_SUPPORTED(is_float(call.result().dtype), "integers with no elements have no median");
      return Values{b.scalar(std::numeric_limits<double>::quiet_NaN(), call.result().dtype)};
    }
    const Ranking lines(b, call);
    const Value are_numbers = b.cast(b.equal(lines.x, lines.x), DType::int64);
    const Value numbers = b.reduce(ops::Reduction::sum, are_numbers, {lines.axis});
    const Value middle = b.div(b.sub(numbers, 1.0), 2.0);
    const Value has_nan = b.less(numbers, size_value(b, b.size(lines.x, lines.axis)));
    return lines.choose(b, call, skips_nan ? middle : b.select(has_nan, numbers, middle));
  };
}

/// The least of the commonest elements, at its last place.
Values mode(Builder& b, Call& call) {
  const Ranking lines(b, call);
  const std::int64_t axis = lines.axis;
  const Value sorted = take_along(b, lines.x, axis, lines.order, Negative::is_error);
  const Value ranks = counting(b, b.size(sorted, axis));
  const Value repeats = b.equal(sorted, remap(b, sorted, {{axis, b.max(b.sub(ranks, 1.0), 0.0)}}));
  const Value own = along(b, ranks, axis, b.rank(sorted));
  const Value starts =
      running_extreme(b, ops::Reduction::max, b.select(repeats, 0.0, own), axis).first;
  return lines.choose(b, call, index_of_extreme(b, ops::Reduction::max, b.sub(own, starts), axis));
}

auto search(std::string_view sequence) {
  return [sequence](Builder& b, Call& call) {
    call.ignore({"out_int32"});
    const DType dtype = call.common_type(sequence, "self");
    Value sorted = b.widen(call.operand(sequence, dtype));
    if (call.has("sorter")) {
      sorted = take_along(b, sorted, b.rank(sorted) - 1, call.tensor("sorter"), Negative::is_error);
    }
    const bool named_right = call.has("side") && call.text("side") == "right";
    const Side side = call.flag("right") || named_right ? Side::right : Side::left;
    const Value values = b.widen(call.operand("self", dtype));
    return b.cast(search_sorted(b, sorted, values, side), call.result().dtype);
  };
}

const AtLoad kConverters([] {
  define({"cumsum"}, running(ops::Reduction::sum));
  define({"cumprod"}, running(ops::Reduction::product));
  define({"sort"}, [](Builder& b, Call& call) { return sorted(b, call, "descending"); });
  define({"argsort"}, [](Builder& b, Call& call) { return sorted(b, call, "descending")[1]; });
  define({"topk"}, [](Builder& b, Call& call) { return sorted(b, call, "largest"); });
  define({"cummax"}, running_best(ops::Reduction::max));
  define({"cummin"}, running_best(ops::Reduction::min));
  define({"logcumsumexp"}, logcumsumexp);
  define({"median"}, median(false));
  define({"nanmedian"}, median(true));
  define({"kthvalue"}, [](Builder& b, Call& call) {
    const Ranking lines(b, call);
    return lines.choose(b, call, size_value(b, call.size("k") - 1));
  });
  define({"mode"}, mode);
  define({"searchsorted"}, search("sorted_sequence"));
  define({"bucketize"}, search("boundaries"));
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
