#include "ops/reduce.h"

#include <cmath>
#include <limits>

#include "ir/elements.h"
#include "ops/movement.h"

namespace tensorkiln::ops {
namespace {

const AtLoad kDefinitions(define_ops<Reduce>);

template <class T>
T combine(Reduction kind, const T* values, std::int64_t count) {
  using Limits = std::numeric_limits<T>;
  using Wrapping = std::conditional_t<Limits::is_integer, std::uint64_t, T>;
  const T* end = values + count;
  const T highest = Limits::is_integer ? Limits::max() : Limits::infinity();
  const T lowest = Limits::is_integer ? Limits::min() : -Limits::infinity();
  switch (kind) {
    case Reduction::sum: return std::accumulate(values, end, Wrapping{0}, std::plus());
    case Reduction::mean: return std::accumulate(values, end, 0.0) / static_cast<double>(count);
    case Reduction::product: return std::accumulate(values, end, Wrapping{1}, std::multiplies());
    case Reduction::min:
      return std::accumulate(values, end, highest,
                             [](T a, T b) { return a < b || std::isnan(a) ? a : b; });
    default:
      return std::accumulate(values, end, lowest,
                             [](T a, T b) { return a > b || std::isnan(a) ? a : b; });
  }
}

}  // namespace

Type Reduce::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  Type result = inputs[0];
  TK_RULE(std::adjacent_find(axes.begin(), axes.end(), std::greater_equal()) == axes.end(),
          "the axes {} repeat or are out of order", axes);
  const bool orders = kind == Reduction::min || kind == Reduction::max;
  const bool takes = orders                    ? result.dtype != DType::uint64
                     : kind == Reduction::mean ? is_float(result.dtype)
                                               : result.dtype != DType::boolean;
  TK_RULE(takes, "{} does not take {}", kind, result.dtype);
  for (const std::int64_t axis : axes) {
    expect_axis(result, axis);
    TK_RULE(!orders || result.shape[axis] != 0, "the {} of no elements is undefined", kind);
    result.shape[axis] = 1;
  }
  return result;
}

Tensor Reduce::evaluate(const Tensors& inputs) const {
  const Tensor& input = inputs[0];
  AxisOrder reduced_last = row_major(input.rank());
  std::stable_partition(reduced_last.begin(), reduced_last.end(),
                        [&](std::int64_t axis) { return !contains(axes, axis); });
  const std::int64_t count = product(pick(input.sizes, axes));
  return with_carrier(input.dtype, [&]<class T>(T) {
    const Tensor rows = input.dense(kCarrierType<T>, reduced_last);
    const Tensor result = Tensor::empty(kCarrierType<T>, static_sizes(infer({input.type()}).shape));
    for (std::int64_t row = 0, end = result.elements(); row < end; ++row) {
      result.as<T>()[row] = combine(kind, rows.as<T>() + row * count, count);
    }
    return result.dense(input.dtype);
  });
}

}  // namespace tensorkiln::ops
