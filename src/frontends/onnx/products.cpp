#include "frontends/onnx/products.h"

#include "frontends/common/einsum.h"
#include "frontends/common/indexing.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Fn;

Value gemm(Builder& b, Call& call) {
  call.ignore({"broadcast"});
  const auto matrix = [&](int input, std::string_view transposes) {
    const Value x = call.operand(input);
    TK_RULE(b.rank(x) == 2, "it needs matrices, and gets {}", b.type(x).text());
    return call.flag(transposes) ? b.swap_axes(x, 0, 1) : x;
  };
  const auto scaled = [&](Value x, double factor) {
    if (factor == 1) return x;
    return b.cast(b.mul(is_float(b.dtype(x)) ? x : b.cast(x, DType::float64), factor), b.dtype(x));
  };
  const Value x = matrix(0, "transA");
  const Value y =
      scaled(multiply_matrices(b, call.sizes, x, matrix(1, "transB")), call.number("alpha", 1));
  const double beta = call.number("beta", 1);
  if (call.any(2).is_absent() || beta == 0) return y;
  return b.add(y, call.sizes.fit(scaled(call.operand(2), beta), b.shape(y)));
}

/// Gaussian elimination with partial pivoting. Each step leaves a matrix that is one smaller.
Value determinant(Builder& b, Call& call) {
  constexpr std::int64_t kLargest = 256;
  const Value given = call.operand(0);
  const std::int64_t size = b.size(given, -1).value();
  TK_REQUIRE(UnsupportedError, size <= kLargest, "its matrices have more than {} rows", kLargest);
  const int rows = b.rank(given) - 2;
  Value rest = b.cast(call.sizes.conform(given, -2, size), DType::float64);
  Shape single = b.shape(rest);
  single[rows] = single.back() = 1;
  Value result = b.full(single, 1, DType::float64);
  for (std::int64_t left = size; left > 0; --left) {
    const Value column = b.apply(Fn::abs, {b.slice(rest, -1, 0, 1)});
    const Value best = index_of_extreme(b, ops::Reduction::max, column, rows);
    const Value places = b.unsqueeze(counting(b, left), 1);
    const Value order =
        b.select(b.equal(places, 0.0), best, b.select(b.equal(places, best), 0.0, places));
    rest = take_along(b, rest, rows, b.broadcast(order, b.shape(rest)), Negative::is_error);
    const Value top = b.slice(rest, rows, 0, 1);
    const Value pivot = b.slice(top, -1, 0, 1);
    result = b.mul(result, b.select(b.equal(best, 0.0), pivot, b.apply(Fn::neg, {pivot})));
    const Value below = b.slice(rest, rows, 1, left - 1);
    const Value factors =
        b.div(b.slice(below, -1, 0, 1), b.select(b.equal(pivot, 0.0), 1.0, pivot));
    rest = b.slice(b.sub(below, b.mul(factors, top)), -1, 1, left - 1);
  }
  return b.cast(b.squeeze(result, {-2, -1}), b.dtype(given));
}

const AtLoad kConverters([] {
  define({"MatMul"}, ">=1", [](Builder& b, Call& call) {
    const Value x = call.operand(0);
    return multiply_matrices(b, call.sizes, x, call.operand(1));
  });
  define({"Gemm"}, ">=1", gemm);
  define({"Einsum"}, ">=12", [](Builder& b, Call& call) {
    const Values operands = map(iota(0, call.input_count()),
                                [&](std::int64_t i) { return call.operand(static_cast<int>(i)); });
    return einsum(b, call.text("equation"), operands);
  });
  define({"Det"}, ">=11", determinant);
});

}  // namespace

Value multiply_matrices(Builder& b, Sizes& sizes, Value x, Value y) {
  const std::int64_t inner = b.rank(y) == 1 ? 0 : -2;
  if (b.size(x, -1).is_static()) {
    y = sizes.conform(y, inner, b.size(x, -1));
  } else {
    x = sizes.conform(x, -1, b.size(y, inner));
  }
  if (b.rank(x) <= 2 || b.rank(y) <= 2) return matmul(b, x, y);
  const auto leading = [&](Value v) { return Shape(b.shape(v).begin(), b.shape(v).end() - 2); };
  const Shape batch = sizes.common(leading(x), leading(y));
  const auto fitted = [&](Value v) {
    Shape shape = batch;
    shape.insert(shape.end(), {b.size(v, -2), b.size(v, -1)});
    return sizes.fit(v, shape);
  };
  x = fitted(x);
  return matmul(b, x, fitted(y));
}

}  // namespace tensorkiln::frontends::onnx
