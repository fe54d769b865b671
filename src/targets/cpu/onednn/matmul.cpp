#include "ops/matmul.h"

#include "targets/cpu/onednn/estimate.h"
#include "targets/cpu/onednn/product.h"

namespace tensorkiln::cpu::onednn {
namespace {

AxisOrder matrix_order(int rank, bool by_column) {
  AxisOrder order = row_major(rank);
  if (by_column) std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

bool is_dense_by_column(const Operand& operand) {
  return !operand.is_dense(row_major(operand.rank())) &&
         operand.is_dense(matrix_order(operand.rank(), true));
}

std::unique_ptr<Kernel> make_matmul(const Step& step, const KernelRequest& request) {
  const Operand& left = step.inputs[0];
  const Operand& right = step.inputs[1];
  const std::int64_t depth = left.shape.back().value();
  const std::int64_t columns = right.shape.back().value();
  const std::int64_t batch = tensorkiln::product(right.shape).value() / depth / columns;
  const std::int64_t rows = tensorkiln::product(left.shape).value() / depth / batch;
  const auto matrices = [&](Ints sizes, bool by_column) {
    if (batch > 1) sizes.insert(sizes.begin(), batch);
    return dense(sizes, matrix_order(static_cast<int>(sizes.size()), by_column));
  };

  // Leading axes can only join the rows of a matrix that is stored by row.
  const bool left_by_column =
      !reads_integers(step) && left.shape.end()[-2] == rows && is_dense_by_column(left);
  const bool right_by_column = is_dense_by_column(right);
  const bool packs = request.plan.is_constant(right);

  Product product;
  product.source = matrices({rows, depth}, left_by_column);
  product.weights = matrices({depth, columns}, right_by_column);
  product.weights_order = matrix_order(right.rank(), right_by_column);
  product.filter_axes = 0b10;
  product.bias = batch > 1 ? dense({1, 1, columns}, row_major(3)) : matrices({1, columns}, false);
  product.output = matrices({rows, columns}, false);
  product.output_order = row_major(left.rank());
  product.choose = [&](const Product& p, const dnnl::primitive_attr& attributes) {
    const Description weights = packs ? any_layout(p.weights) : p.weights;
#if DNNL_VERSION_MAJOR >= 3
    return dnnl::matmul::primitive_desc(engine(), p.source, weights, p.bias, p.output, attributes);
#else
    return dnnl::matmul::primitive_desc(dnnl::matmul::desc(p.source, weights, p.bias, p.output),
                                        attributes, engine());
#endif
  };
  if (reads_integers(step)) return make_product_of_integers(step, product, request);

  SplitStep split(step);
  require_dense_input(split, 0, matrix_order(left.rank(), left_by_column));
  if (!packs) require_dense_input(split, 1, product.weights_order);
  return make_product(std::move(split), product, request);
}

const AtLoad kRegistration([] {
  product_methods().add("oneDNN matmul", {estimate_cycles<ops::MatMul>, make_matmul});
});

}  // namespace
}  // namespace tensorkiln::cpu::onednn
