#include "ops/conv.h"

#include "ir/elements.h"
#include "support/progress.h"

namespace tensorkiln::ops {
namespace {
const AtLoad kDefinitions(define_ops<Conv>);
}

Type Conv::infer(const Types& inputs) const {
  expect_inputs(inputs, 2);
  const Type& x = inputs[0];
  const Type& weights = inputs[1];
  Shape shape = window.slide(x.shape);
  TK_RULE(is_float(x.dtype) && weights.dtype == x.dtype, "both must have one floating-point type");
  TK_RULE(weights.rank() == x.rank() && spatial(weights.shape) == to_shape(window.size) &&
              is_static(weights.shape),
          "the weights do not match the window {}", window.size);
  TK_RULE(groups > 0 && weights.shape[1] * groups == x.shape[1] &&
              weights.shape[0].divisible_by(groups),
          "the channels do not form {} groups", groups);
  shape[1] = weights.shape[0];
  return {x.dtype, shape};
}

Tensor Conv::evaluate(const Tensors& inputs) const {
  const AxisOrder order = channels_last(inputs[0].rank());
  const Tensor x = inputs[0].dense(DType::float64, order);
  const Tensor weights = inputs[1].dense(DType::float64, order);
  const Ints sizes = static_sizes(infer({x.type(), weights.type()}).shape);
  const Tensor result = Tensor::empty(DType::float64, sizes, order);
  const std::int64_t filters = sizes[1];
  const std::int64_t depth = weights.sizes[1];

  auto* pixel = result.as<double>();
  for (std::int64_t n = 0; n < sizes[0]; ++n) {
    for_each_index(spatial(sizes), [&](const Ints& position) {
      poll_interrupt();
      std::fill_n(pixel, filters, 0.0);
      window.for_each_tap(position, spatial(x.sizes), [&](std::int64_t tap, std::int64_t at) {
        for (std::int64_t k = 0; k < filters; ++k) {
          const std::int64_t group = k / (filters / groups);
          const double* a = x.as<double>() + n * x.strides[0] + at * x.sizes[1] + group * depth;
          const double* b = weights.as<double>() + k * weights.strides[0] + tap * depth;
          pixel[k] += std::inner_product(a, a + depth, b, 0.0);
        }
      });
      pixel += filters;
    });
  }
  return result.dense(inputs[0].dtype, order);
}

}  // namespace tensorkiln::ops
