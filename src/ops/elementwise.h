#pragma once

#include "ir/op.h"

namespace tensorkiln::ops {

// X(name, operands, the types that it takes)
// clang-format off
#define TK_ELEMENTWISE_FUNCTIONS(X)                                                         \
  X(neg, 1, numbers) X(abs, 1, numbers) X(floor, 1, floats) X(ceil, 1, floats)              \
  X(round, 1, floats) X(trunc, 1, floats) X(sqrt, 1, floats) X(exp, 1, floats)              \
  X(expm1, 1, floats) X(log, 1, floats) X(log1p, 1, floats) X(sin, 1, floats)               \
  X(cos, 1, floats) X(tan, 1, floats) X(asin, 1, floats) X(acos, 1, floats)                 \
  X(atan, 1, floats) X(sinh, 1, floats) X(cosh, 1, floats) X(tanh, 1, floats)               \
  X(asinh, 1, floats) X(acosh, 1, floats) X(atanh, 1, floats) X(erf, 1, floats)             \
  X(sigmoid, 1, floats) X(bit_not, 1, bits) X(add, 2, numbers) X(sub, 2, numbers)           \
  X(mul, 2, numbers) X(div, 2, numbers) X(rem, 2, numbers) X(pow, 2, floats)                \
  X(atan2, 2, floats) X(min, 2, all) X(max, 2, all) X(bit_and, 2, bits)                     \
  X(bit_or, 2, bits) X(bit_xor, 2, bits) X(equal, 2, all) X(less, 2, all)                   \
  X(less_equal, 2, all) X(select, 3, all) X(cast, 1, all) X(erfc, 1, floats)            \
  X(lgamma, 1, floats) X(shift_left, 2, integers) X(shift_right, 2, integers)
// clang-format on

/// `round` takes ties to even. On integers `div` truncates, and gives 0 for a divisor of 0, as does
/// `rem`, which has the dividend's sign. `min` and `max` pass NaN on. `select` takes a condition.
/// A shift by a negative amount moves all bits out. `shift_right` keeps the sign.
enum class Fn : std::uint8_t {
#define X(name, operands, domain) name,
  TK_ELEMENTWISE_FUNCTIONS(X)
#undef X
};

constexpr auto enum_names(Fn) {
#define X(name, operands, domain) #name,
  return std::to_array<std::string_view>({TK_ELEMENTWISE_FUNCTIONS(X)});
#undef X
}

constexpr bool is_comparison(Fn fn) {
  return fn == Fn::equal || fn == Fn::less || fn == Fn::less_equal;
}

/// A function of operands that have one type and broadcast by NumPy's rule.
struct Elementwise {
  static constexpr std::string_view kName = "elementwise";
  Fn fn = Fn::cast;
  DType dtype = DType::float32;  ///< Of the result.

  void fields(auto& field) {
    field("fn", fn);
    field("dtype", dtype);
  }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
};

inline bool is_function(const Op& op, Fn fn) {
  const auto* elementwise = op.as<Elementwise>();
  return elementwise != nullptr && elementwise->fn == fn;
}

Shape broadcast_shapes(const Shape& a, const Shape& b);

}  // namespace tensorkiln::ops
