#include "ops/pool.h"

#include <cmath>
#include <limits>

#include "ir/elements.h"
#include "support/progress.h"

namespace tensorkiln::ops {
namespace {
const AtLoad kDefinitions(define_ops<Pool>);
}

Type Pool::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  Type result = inputs[0];
  TK_RULE(is_float(result.dtype), "it must have a floating-point type");
  if (adaptive.empty()) return {result.dtype, window.slide(result.shape, ceil_mode)};
  TK_RULE(adaptive.size() <= 3 && adaptive.size() + 2 == result.shape.size(),
          "pooling to [{}] needs an input with {} axes", fmt::join(adaptive, ", "),
          adaptive.size() + 2);
  std::copy(adaptive.begin(), adaptive.end(), result.shape.begin() + 2);
  return result;
}

Taps Pool::taps(int axis, std::int64_t position, std::int64_t results, std::int64_t size) const {
  Taps result{0, 0, 1, 1};
  std::int64_t padded = 0;
  if (adaptive.empty()) {
    result.step = window.dilation[axis];
    const std::int64_t start = position * window.stride[axis] - window.pad_before[axis];
    const auto taps_before = [&](std::int64_t limit) {
      return std::clamp<std::int64_t>(ceil_div(limit - start, result.step), 0, window.size[axis]);
    };
    result.first = start + taps_before(0) * result.step;
    result.count = taps_before(size) - taps_before(0);
    padded = taps_before(size + window.pad_after[axis]);
  } else {
    result.first = position * size / results;
    padded = result.count = ceil_div((position + 1) * size, results) - result.first;
  }
  if (kind == Pooling::mean) result.divisor = result.count;
  if (kind == Pooling::padded_mean) result.divisor = padded;
  return result;
}

Tensor Pool::evaluate(const Tensors& inputs) const {
  const Tensor x = inputs[0].dense(DType::float64);
  const Tensor result = Tensor::empty(DType::float64, static_sizes(infer({x.type()}).shape));
  const int rank = x.rank() - 2;

  auto* next = result.as<double>();
  for_each_index(result.sizes, [&](const Ints& index) {
    poll_interrupt();
    const double* corner = x.as<double>() + index[0] * x.strides[0] + index[1] * x.strides[1];
    Ints counts(rank);
    Ints strides(rank);
    double divisor = 1;
    for (int i = 0; i < rank; ++i) {
      const Taps along = taps(i, index[i + 2], result.sizes[i + 2], x.sizes[i + 2]);
      corner += along.first * x.strides[i + 2];
      counts[i] = along.count;
      strides[i] = along.step * x.strides[i + 2];
      divisor *= static_cast<double>(along.divisor);
    }
    double total = kind == Pooling::max ? -std::numeric_limits<double>::infinity() : 0;
    for_each_index(counts, [&](const Ints& tap) {
      const double value = corner[offset_of(tap, strides)];
      if (kind != Pooling::max) total += value;
      if (kind == Pooling::max && (value > total || std::isnan(value))) total = value;
    });
    *next++ = total / divisor;
  });
  return result.dense(inputs[0].dtype);
}

}  // namespace tensorkiln::ops
