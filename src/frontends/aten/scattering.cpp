#include "frontends/common/scattering.h"

#include "frontends/aten/data_sizes.h"
#include "ops/lines.h"
#include "ops/movement.h"

namespace tensorkiln::frontends::aten {
namespace {

using ops::Update;

/// PyTorch's `x[mask] = value`, where all chosen places get the same, so that they need no
/// counting.
MaybeValue put_by_mask(Builder& b, Value x, std::int64_t axis, Value mask, Value value,
                       Update update) {
  const auto later_axes = static_cast<std::size_t>(b.rank(x) - axis - b.rank(mask));
  while (b.shape(value).size() > later_axes) {
    if (b.size(value, 0) != 1) return std::nullopt;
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
    const MaybeValue result = put_by_mask(b, x, std::ssize(indices) - 1, *last, values, update);
    if (result) return *result;
  }
  return put(b, x, without_masks(b, x, indices, b.shape(values), /*may_broadcast=*/true), values,
             update, Negative::counts_from_end);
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

/// Updates `x` by the reduction of that name. `apply(target, updates, update)` knows the places.
template <class Apply>
Value reduce_into(Builder& b, Value x, Value updates, const std::string& name, bool includes_self,
                  Apply apply) {
  const Update update = name.empty() ? Update::replace : parse_update(name);
  // An extreme may start from any of its own updates.
  const auto start = [&] {
    if (update == Update::min || update == Update::max) return updates;
    return b.scalar(update == Update::mul ? 1 : 0, b.dtype(x));
  };
  const Value result =
      apply(includes_self ? x : apply(x, start(), Update::replace), updates, update);
  if (name != "mean") return result;
  const Value before = b.full(b.shape(x), includes_self ? 1 : 0, DType::int64);
  const Value counts = apply(before, b.scalar(1, DType::int64), Update::add);
  const Value divisor = b.cast(b.max(counts, 1.0), b.dtype(x));
  return is_float(b.dtype(x)) ? b.div(result, divisor) : floor_divide(b, result, divisor);
}

Value index_reduce(Builder& b, Call& call) {
  const Value x = b.widen(call.with_axes("self"));
  std::vector<MaybeValue> indices(b.wrap_axis(x, call.integer("dim")));
  indices.emplace_back(call.with_axes("index"));
  const auto apply = [&](Value target, Value updates, Update update) {
    return put(b, target, indices, updates, update, Negative::is_error);
  };
  const Value updates = call.operand("source");
  return b.reshape(
      reduce_into(b, x, updates, call.text("reduce"), call.flag("include_self"), apply),
      call.result().shape);
}

Value put_flat(Builder& b, Call& call) {
  const Value x = flattened(b, call.operand("self"));
  const Value indices = flattened(b, call.tensor("index"));
  const Value updates = flattened(b, call.operand("source"));
  const Update update = call.flag("accumulate") ? Update::add : Update::replace;
  return b.reshape(put(b, x, {indices}, updates, update, Negative::counts_from_end),
                   call.result().shape);
}

/// A chosen place takes the element that its count says. The source gets one more in front, for
/// the places before the first chosen one.
Value masked_scatter(Builder& b, Call& call) {
  const Shape& shape = call.result().shape;
  const Value mask = b.broadcast(call.operand("mask", DType::boolean), shape);
  const Value counts = b.emit(ops::Scan{}, {flattened(b, b.cast(mask, DType::int64))});
  const Value source = b.emit(ops::Pad{{1}, {0}}, {flattened(b, call.operand("source"))});
  const Value taken = take(b, source, 0, b.reshape(counts, shape), Negative::is_error);
  return b.select(mask, taken, call.operand("self"));
}

Value diagonal_scatter(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const Value updates = call.operand("src");
  const std::int64_t rows = b.wrap_axis(x, call.integer("dim1"));
  const Diagonal where(b, x, rows, b.wrap_axis(x, call.integer("dim2")), call.size("offset"),
                       b.size(updates, -1));
  const Value written = put(b, b.transpose(x, where.order), where.indices, updates, Update::replace,
                            Negative::is_error);
  return b.transpose(written, inverse_permutation(where.order));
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
    const Value result = reduce_into(b, x, updates, name, includes_self, apply);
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
  define({"index_reduce"}, index_reduce);
  define({"put"}, put_flat);
  define({"masked_scatter"}, masked_scatter);
  define({"diagonal_scatter"}, diagonal_scatter);
  define({"scatter_add"}, scatter("add"));
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
