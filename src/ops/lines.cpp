#include "ops/lines.h"

#include <cmath>

#include "ir/elements.h"
#include "ops/movement.h"

namespace tensorkiln::ops {
namespace {

const AtLoad kDefinitions(define_ops<Scan, Sort>);

/// Calls `body(from, to, length)` for each line, which it sees as consecutive carriers.
template <class From, class To, class Body>
Tensor map_lines(const Tensor& input, std::int64_t axis, Body body) {
  AxisOrder order = row_major(input.rank());
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  const Tensor lines = input.dense(kCarrierType<From>, order);
  Tensor result = Tensor::empty(kCarrierType<To>, input.sizes, order);
  const std::int64_t length = input.sizes[axis];
  for (std::int64_t start = 0, end = input.elements(); start < end; start += length) {
    body(lines.as<From>() + start, result.as<To>() + start, length);
  }
  return result;
}

}  // namespace

Type Scan::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  expect_axis(inputs[0], axis);
  TK_RULE(kind == Reduction::sum || kind == Reduction::product, "there is no running {}", kind);
  TK_RULE(inputs[0].dtype != DType::boolean, "{} does not take {}", kind, inputs[0].dtype);
  return inputs[0];
}

Tensor Scan::evaluate(const Tensors& inputs) const {
  return with_carrier(inputs[0].dtype, [&]<class T>(T) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    const auto scan = [&](const T* from, T* to, std::int64_t length) {
      std::partial_sum(from, from + length, to, [&](Wrapping total, Wrapping next) {
        return kind == Reduction::sum ? total + next : total * next;
      });
    };
    return map_lines<T, T>(inputs[0], axis, scan).dense(inputs[0].dtype);
  });
}

Type Sort::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  expect_axis(inputs[0], axis);
  TK_RULE(inputs[0].dtype != DType::uint64, "it does not take {}", inputs[0].dtype);
  return {DType::int64, inputs[0].shape};
}

Tensor Sort::evaluate(const Tensors& inputs) const {
  return with_carrier(inputs[0].dtype, [&]<class T>(T) {
    const auto less = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
    const auto sort = [&](const T* keys, std::int64_t* places, std::int64_t length) {
      std::iota(places, places + length, 0);
      if (inputs[0].dtype == DType::boolean) {
        std::stable_partition(places, places + length,
                              [&](std::int64_t place) { return (keys[place] != 0) == descending; });
        return;
      }
      std::stable_sort(places, places + length, [&](std::int64_t a, std::int64_t b) {
        return descending ? less(keys[b], keys[a]) : less(keys[a], keys[b]);
      });
    };
    return map_lines<T, std::int64_t>(inputs[0], axis, sort).dense(DType::int64);
  });
}

}  // namespace tensorkiln::ops
