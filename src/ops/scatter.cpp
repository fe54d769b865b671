#include "ops/scatter.h"

#include <cmath>

#include "ir/elements.h"

namespace tensorkiln::ops {
namespace {

const AtLoad kDefinitions(define_ops<Scatter>);

template <class T>
T updated(Update update, T old, T value) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  switch (update) {
    case Update::add: return static_cast<Wrapping>(old) + value;
    case Update::mul: return static_cast<Wrapping>(old) * value;
    case Update::min: return old < value || std::isnan(old) ? old : value;
    case Update::max: return old > value || std::isnan(old) ? old : value;
    default: return value;
  }
}

}  // namespace

Type Scatter::infer(const Types& inputs) const {
  expect_inputs(inputs, places.axes.size() + 2);
  const Type read = places.infer({inputs.begin(), inputs.end() - 1});
  TK_RULE(inputs.back() == read, "the updates must be {}", read.text());
  const bool orders = update == Update::min || update == Update::max;
  TK_RULE(update == Update::replace || read.dtype != (orders ? DType::uint64 : DType::boolean),
          "{} does not take {}", update, read.dtype);
  return inputs[0];
}

Tensor Scatter::evaluate(const Tensors& inputs) const {
  const Tensor& target = inputs[0];
  return with_carrier(target.dtype, [&]<class T>(T) {
    Tensors operands(inputs.begin(), inputs.end() - 1);
    operands[0] = Tensor::empty(kCarrierType<T>, target.sizes);
    copy(target, operands[0]);
    const Tensor updates = inputs.back().dense(kCarrierType<T>);
    const T* next = updates.as<T>();
    places.for_each_offset(operands, [&](std::int64_t offset) {
      T& element = operands[0].as<T>()[offset];
      element = updated(update, element, *next++);
    });
    return operands[0].dense(target.dtype);
  });
}

}  // namespace tensorkiln::ops
