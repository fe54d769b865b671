#include "frontends/mxnet/shapes.h"

namespace tensorkiln::frontends::mxnet {
namespace {

Value connect_fully(Builder& b, Call& call) {
  const Value x = call.flag("flatten", true) ? as_matrix(b, call.input(0), 1) : call.input(0);
  const Dim units = call.integer("num_hidden");
  const Value weight = call.operand(1);
  expect_shape(b, weight, "weight", {units, b.size(x, -1)});
  const Value sums = matmul(b, x, b.swap_axes(weight, 0, 1));
  if (call.flag("no_bias", false)) return sums;
  const Value bias = as_vector(b, call.operand(2));
  expect_shape(b, bias, "bias", {units});
  return b.add(sums, bias);
}

/// Sums over the last axis of one and the first of the other. Transposing takes the opposite end.
Value dot(Builder& b, Call& call) {
  call.ignore({"forward_stype"});
  Shape result;
  const auto matrix = [&](Value x, bool summed_first, bool transposed) {
    const Shape shape = b.shape(x);
    const Value flat = as_matrix(b, x, summed_first ? 1 : b.rank(x) - 1);
    result.insert(result.end(), shape.begin() + (summed_first ? 1 : 0),
                  shape.end() - (summed_first ? 0 : 1));
    return transposed ? b.swap_axes(flat, 0, 1) : flat;
  };
  const bool transpose_a = call.flag("transpose_a", false);
  const bool transpose_b = call.flag("transpose_b", false);
  const Value left = matrix(call.input(0), transpose_a, transpose_a);
  const Value right = matrix(call.operand(1), !transpose_b, transpose_b);
  return b.reshape(matmul(b, left, right), result);
}

Value batch_dot(Builder& b, Call& call) {
  call.ignore({"forward_stype"});
  const auto matrices = [&](std::size_t input, std::string_view transposed) {
    const Value x = call.operand(input);
    return call.flag(transposed, false) ? b.swap_axes(x, -1, -2) : x;
  };
  const Value left = matrices(0, "transpose_a");
  const Value right = matrices(1, "transpose_b");
  TK_SUPPORTED(b.rank(left) >= 2, "its inputs must be matrices");
  expect_rank(b, right, b.rank(left));
  Shape shape = b.shape(left);
  shape.end()[-2] = shape.back();
  shape.back() = b.size(right, -1);
  return matmul(b, left, assume_sizes(b, right, shape));
}

const AtLoad kConverters([] {
  define({"FullyConnected"}, connect_fully);
  define({"dot"}, dot);
  define({"batch_dot"}, batch_dot);
  define({"_linalg_gemm2"}, [](Builder& b, Call& call) {
    TK_SUPPORTED(call.integer("axis", -2) == -2, "an 'axis' other than -2 is not supported");
    const double alpha = call.number("alpha", 1);
    return alpha == 1 ? batch_dot(b, call) : b.mul(batch_dot(b, call), alpha);
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::mxnet
