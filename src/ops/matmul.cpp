#include "ops/matmul.h"

#include "ir/elements.h"
#include "support/progress.h"

namespace tensorkiln::ops {
namespace {
const AtLoad kDefinitions(define_ops<MatMul>);
}

Type MatMul::infer(const Types& inputs) const {
  expect_inputs(inputs, 2);
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  TK_RULE(inputs[0].dtype == inputs[1].dtype && inputs[0].dtype != DType::boolean,
          "both must have one numeric type");
  TK_RULE(a.size() >= 2 && b.size() >= 2, "both must have at least two axes");
  TK_RULE(b.size() == 2 || std::equal(a.begin(), a.end() - 2, b.begin(), b.end() - 2),
          "the leading axes differ");
  TK_RULE(a.back() == b[b.size() - 2], "the inner sizes differ");
  Type result = inputs[0];
  result.shape.back() = b.back();
  return result;
}

Tensor MatMul::evaluate(const Tensors& inputs) const {
  const Ints sizes = static_sizes(infer({inputs[0].type(), inputs[1].type()}).shape);
  const std::int64_t rows = product(Ints(sizes.begin(), sizes.end() - 1));
  const std::int64_t columns = sizes.back();
  const std::int64_t depth = inputs[0].sizes.back();
  AxisOrder by_column = row_major(inputs[1].rank());
  std::swap(by_column.end()[-1], by_column.end()[-2]);

  return with_carrier(inputs[0].dtype, [&]<class T>(T) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    const Tensor a = inputs[0].dense(kCarrierType<T>);
    const Tensor b = inputs[1].dense(kCarrierType<T>, by_column);
    const Tensor result = Tensor::empty(kCarrierType<T>, sizes);
    for (std::int64_t row = 0; row < rows; ++row) {
      poll_interrupt();
      const std::int64_t matrix = b.rank() == 2 ? 0 : row / sizes.end()[-2];
      const auto* left = a.as<Wrapping>() + row * depth;
      for (std::int64_t column = 0; column < columns; ++column) {
        const auto* right = b.as<Wrapping>() + (matrix * columns + column) * depth;
        result.as<Wrapping>()[row * columns + column] =
            std::inner_product(left, left + depth, right, Wrapping{0});
      }
    }
    return result.dense(inputs[0].dtype);
  });
}

}  // namespace tensorkiln::ops
