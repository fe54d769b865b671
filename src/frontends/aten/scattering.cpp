#include "frontends/common/scattering.h"

#include "frontends/aten/call.h"

namespace tensorkiln::frontends::aten {
namespace {

using ops::Update;

/// PyTorch's `x[mask] = value`, where all chosen places get the same, so that they need no
/// counting.
Value put_by_mask(Builder& b, Value x, std::int64_t axis, Value mask, Value value, Update update) {
  const auto later_axes = static_cast<std::size_t>(b.rank(x) - axis - b.rank(mask));
  while (b.shape(value).size() > later_axes) {
    TK_SUPPORTED(b.size(value, 0) == 1, "with a mask, 'values' must be the same at every place");
    value = b.squeeze(value, {0});
  }
  if (update == Update::add) {
    value = b.dtype(x) == DType::boolean ? b.max(x, value) : b.add(x, value);
  }
  Shape shape = b.shape(mask);
  shape.insert(shape.end(), later_axes, 1);
  return b.select(b.reshape(mask, shape), value, x);
}

Value index_put(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const Value values = call.operand("values");
  const Update update = call.flag("accumulate") ? Update::add : Update::replace;
  const std::vector<MaybeValue> indices = call.optional_tensors("indices");
  const bool only_last =
      std::count(indices.begin(), indices.end(), std::nullopt) + 1 == std::ssize(indices);
  if (const MaybeValue last = indices.back();
      only_last && last && b.dtype(*last) == DType::boolean) {
    return put_by_mask(b, x, std::ssize(indices) - 1, *last, values, update);
  }
  return put(b, x, indices, values, update, Negative::counts_from_end);
}

/// `index_add` and its kin: whole slices of one axis are updated.
Value put_slices(Builder& b, Call& call, Value updates, Update update, Negative negative) {
  const Value x = b.widen(call.with_axes("self"));
  std::vector<MaybeValue> indices(b.wrap_axis(x, call.integer("dim")));
  indices.emplace_back(call.with_axes("index"));
  return b.reshape(put(b, x, indices, updates, update, negative), call.result().shape);
}

Value index_add(Builder& b, Call& call) {
  Value updates = call.operand("source");
  if (call.known_number("alpha") != 1) updates = b.mul(updates, call.operand("alpha"));
  return put_slices(b, call, updates, Update::add, Negative::is_error);
}

Update parse_update(const std::string& name) {
  if (name == "add" || name == "sum" || name == "mean") return Update::add;
  if (name == "multiply" || name == "prod") return Update::mul;
  TK_SUPPORTED(name == "amin" || name == "amax", "'reduce' cannot be '{}'", name);
  return name == "amin" ? Update::min : Update::max;
}

/// The part of `src` that has indices, or else the one `value`.
Value read_updates(Builder& b, Call& call, Value indices) {
  if (call.has("value")) return call.operand("value");
  Value updates = b.widen(call.with_axes("src"));
  for (int axis = 0; axis < b.rank(updates); ++axis) {
    updates = b.slice(updates, axis, 0, b.size(indices, axis));
  }
  return updates;
}

/// Every form of `scatter`. `reduction` is for those that have no argument `reduce`.
auto scatter(const char* reduction) {
  return [reduction](Builder& b, Call& call) {
    const Value x = b.widen(call.with_axes("self"));
    const Value indices = call.with_axes("index");
    const std::int64_t axis = b.wrap_axis(x, call.integer("dim"));
    const std::string name = call.has("reduce") ? call.text("reduce") : reduction;
    const bool includes_self = !call.has("include_self") || call.flag("include_self");
    if (b.type(indices).elements() == 0) {
      call.ignore({"src", "value"});
      return call.tensor("self");
    }
    const auto apply = [&](Value target, Value updates, Update update) {
      return put_along(b, target, axis, indices, updates, update, Negative::is_error);
    };
    const Value updates = read_updates(b, call, indices);
    const Update update = name.empty() ? Update::replace : parse_update(name);
    // An extreme may start from any of its own updates.
    const auto start = [&] {
      if (update == Update::min || update == Update::max) return updates;
      return b.scalar(update == Update::mul ? 1 : 0, b.dtype(x));
    };
    Value result = apply(includes_self ? x : apply(x, start(), Update::replace), updates, update);
    if (name == "mean") {
      const Value before = b.full(b.shape(x), includes_self ? 1 : 0, DType::int64);
      const Value counts = apply(before, b.scalar(1, DType::int64), Update::add);
      const Value divisor = b.cast(b.max(counts, 1.0), b.dtype(x));
      result = is_float(b.dtype(x)) ? b.div(result, divisor) : floor_divide(b, result, divisor);
    }
    return b.reshape(result, call.result().shape);
  };
}

const AtLoad kConverters([] {
  define({"index_put"}, index_put);
  define({"index_add"}, index_add);
  define({"index_copy"}, [](Builder& b, Call& call) {
    return put_slices(b, call, call.operand("source"), Update::replace, Negative::is_error);
  });
  define({"index_fill"}, [](Builder& b, Call& call) {
    return put_slices(b, call, call.operand("value"), Update::replace, Negative::counts_from_end);
  });
  define({"scatter", "scatter_reduce"}, scatter(""));
  define({"scatter_add"}, scatter("add"));
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
