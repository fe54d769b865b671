#include "frontends/common/formulas.h"

#include <cmath>

namespace tensorkiln::frontends {

using ops::Fn;

Value whole_power(Builder& b, Value x, std::int64_t exponent) {
  if (exponent == 0) return b.full(b.shape(x), 1, b.dtype(x));
  if (exponent == 1) return x;
  const Value even = whole_power(b, b.mul(x, x), exponent / 2);
  return exponent % 2 == 0 ? even : b.mul(even, x);
}

Value integer_power(Builder& b, Value x, Value exponent) {
  const Value vanishes = b.apply(
      Fn::bit_and, {b.less(exponent, 0.0), logical_not(b, b.equal(b.apply(Fn::abs, {x}), 1.0))});
  Value result = b.scalar(1, b.dtype(x));
  for (std::int64_t bit = 0; bit < 8 * bytes_of(b.dtype(exponent)); ++bit) {
    const Value shifted = b.apply(Fn::shift_right, {exponent, static_cast<double>(bit)});
    const Value is_clear = b.equal(b.apply(Fn::bit_and, {shifted, 1.0}), 0.0);
    result = b.mul(result, b.select(is_clear, 1.0, x));
    x = b.mul(x, x);
  }
  return b.select(vanishes, 0.0, result);
}

MaybeValue simple_power(Builder& b, Value x, double exponent) {
  if (exponent == 2 || exponent == 3) return whole_power(b, x, std::lround(exponent));
  if (exponent == 0.5) return b.apply(Fn::sqrt, {x});
  if (exponent == -0.5) return b.div(1.0, b.apply(Fn::sqrt, {x}));
  return std::nullopt;
}

Value sign(Builder& b, Value x) {
  if (b.dtype(x) == DType::boolean) return x;
  return b.sub(b.cast(b.less(0.0, x), b.dtype(x)), b.cast(b.less(x, 0.0), b.dtype(x)));
}

Value leaky_relu(Builder& b, Value x, Builder::Term slope) {
  const Value negative = b.mul(x, slope);
  return b.select(b.less(0.0, x), x, negative);
}

Value elu(Builder& b, Value x, double alpha, double scale, double input_scale) {
  const Value negative = b.mul(b.apply(Fn::expm1, {b.mul(x, input_scale)}), alpha * scale);
  return b.apply(Fn::select, {b.less(0.0, x), b.mul(x, scale), negative});
}

Value softplus(Builder& b, Value x, double beta, double threshold) {
  const Value scaled = b.mul(x, beta);
  const Value curve = b.div(b.apply(Fn::log1p, {b.apply(Fn::exp, {scaled})}), beta);
  return b.select(b.less(threshold, scaled), x, curve);
}

Value repeat_heads(Builder& b, Value x, const Dim& heads) {
  Shape shape = b.shape(x);
  Shape grouped = shape;
  grouped.insert(grouped.end() - 2, floor_div(heads, b.size(x, -3)));
  shape.end()[-3] = heads;
  return b.reshape(b.broadcast(b.unsqueeze(x, -3), grouped), shape);
}

}  // namespace tensorkiln::frontends
