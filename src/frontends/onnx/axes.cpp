#include "frontends/onnx/axes.h"

#include <bit>

#include "frontends/common/control.h"
#include "frontends/common/scattering.h"

namespace tensorkiln::frontends::onnx {
namespace {

constexpr std::size_t kMostBranches = 35;  // Any set of up to 7 axes.
constexpr std::int64_t kMostAxes = 12;

std::optional<Ints> known_axes(Call& call, Value axes, std::int64_t rank) {
  const std::optional<Shape> known = call.sizes.known(axes);
  if (!known || !is_static(*known)) return std::nullopt;
  return wrap_axes(static_sizes(*known), rank);
}

/// The axes as the bits of one number. The run stops unless they are in range and distinct.
Value checked_mask(Builder& b, Call& call, Value axes, std::int64_t rank) {
  const Value wrapped = b.select(b.less(axes, 0.0), b.add(axes, static_cast<double>(rank)), axes);
  const Value hits = b.equal(b.unsqueeze(wrapped, 1), counting(b, rank));
  const Value named = b.reduce(ops::Reduction::max, b.cast(hits, DType::int64), {0}, false);
  const auto total = [&](Value x) { return b.reduce(ops::Reduction::sum, x, {0}, false); };
  call.sizes.require_true(b.equal(total(named), size_value(b, b.size(axes, 0))),
                          fmt::format("distinct axes from {} to {}", -rank, rank - 1));
  return total(b.apply(ops::Fn::shift_left, {named, counting(b, rank)}));
}

}  // namespace

Ints wrap_axes(Ints axes, std::int64_t rank) {
  std::set<std::int64_t> seen;
  for (std::int64_t& axis : axes) {
    TK_RULE(axis >= -rank && axis < rank, "axis {} is out of range for {} axes", axis, rank);
    if (axis < 0) axis += rank;
    TK_RULE(seen.insert(axis).second, "axis {} is named twice", axis);
  }
  return axes;
}

Value for_axes(Builder& b, Call& call, Value axes, std::int64_t rank,
               const std::function<Value(const Ints&)>& make) {
  if (std::optional<Ints> known = known_axes(call, axes, rank)) {
    std::sort(known->begin(), known->end());
    return make(*known);
  }
  const Dim count = b.size(axes, 0);
  std::vector<unsigned> masks;
  for (unsigned mask = 0; rank <= kMostAxes && mask < 1U << rank; ++mask) {
    if (count == std::popcount(mask)) masks.push_back(mask);
  }
  if (masks.empty() || masks.size() > kMostBranches) {
    throw NotFixed("its axes vary from run to run, and may be too many to prepare for", axes);
  }

  const Value actual = checked_mask(b, call, axes, rank);
  const Sizes::Conditional conditional(call.sizes);
  const std::function<Values(std::size_t, std::size_t)> choose = [&](std::size_t first,
                                                                     std::size_t end) -> Values {
    if (end - first == 1) {
      Ints chosen = iota(0, rank);
      std::erase_if(chosen, [&](std::int64_t axis) { return (masks[first] >> axis) % 2 == 0; });
      return {make(chosen)};
    }
    const std::size_t middle = (first + end) / 2;
    return branch(
        b, b.less(actual, static_cast<double>(masks[middle])),
        [&](const Values&) { return choose(first, middle); },
        [&](const Values&) { return choose(middle, end); });
  };
  return choose(0, masks.size())[0];
}

Value spread_over_axes(Builder& b, Call& call, Value values, MaybeValue axes, Value otherwise) {
  const std::int64_t rank = b.size(otherwise, 0).value();
  const Dim count = b.size(values, 0);
  TK_RULE(!axes || b.size(*axes, 0) == count, "it has {} values for {} axes", count,
          b.size(*axes, 0));
  const std::optional<Ints> known = known_axes(call, axes ? *axes : counting(b, count), rank);
  if (!known) {
    const Value places = axes ? *axes : counting(b, count);
    return put(b, otherwise, {places}, values, ops::Update::replace, Negative::counts_from_end);
  }
  Ints places = iota(0, rank);
  for (std::int64_t i = 0; i < std::ssize(*known); ++i) places[(*known)[i]] = rank + i;
  return take(b, b.concat({otherwise, values}, 0), 0, call.sizes.vector(to_shape(places)),
              Negative::is_error);
}

}  // namespace tensorkiln::frontends::onnx
