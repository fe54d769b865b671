// Functions of vectors, with NaN and infinity where the C library puts them. The guard lets the
// file in once for each instruction set.
#if defined(TENSORKILN_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORKILN_VECTOR_MATH_INL_H
#undef TENSORKILN_VECTOR_MATH_INL_H
#else
#define TENSORKILN_VECTOR_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <cstdint>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace tensorkiln::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using AllLanes = hn::ScalableTag<float>;
/// For what is left after the whole vectors.
using OneLane = hn::CappedTag<float, 1>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <class D>
HWY_INLINE std::int64_t lanes(D d) {
  return static_cast<std::int64_t>(hn::Lanes(d));
}

template <class V>
HWY_INLINE V keep_nan(V x, V result) {
  return hn::IfThenElse(hn::IsNaN(x), x, result);
}

template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}

template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}

template <class D, class V>
HWY_INLINE V exponential(D d, V x) {
  // Highway's range ends at 104, which has long overflowed.
  return keep_nan(x, hn::Exp(d, hn::Min(x, hn::Set(d, 100))));
}

template <class D, class V>
HWY_INLINE V logarithm(D d, V x) {
  const V zero = hn::Zero(d);
  const V infinity = hn::Set(d, kInfinity);
  V result = hn::IfThenElse(hn::Gt(x, zero), hn::Log(d, x), hn::NaN(d));
  result = hn::IfThenElse(hn::Eq(x, zero), hn::Neg(infinity), result);
  return hn::IfThenElse(hn::Eq(x, infinity), infinity, result);
}

template <class D, class V>
HWY_INLINE V exponential_less_one(D d, V x) {
  return hn::IfThenElse(hn::Lt(hn::Abs(x), hn::Set(d, 1)), hn::Expm1(d, x),
                        hn::Sub(exponential(d, x), hn::Set(d, 1)));
}

template <class D, class V>
HWY_INLINE V logarithm_of_one_plus(D d, V x) {
  return hn::IfThenElse(hn::Lt(hn::Abs(x), hn::Set(d, 0.5F)), hn::Log1p(d, x),
                        logarithm(d, hn::Add(x, hn::Set(d, 1))));
}

/// The coefficients start with the constant one.
template <class D, class V, class... Rest>
HWY_INLINE V polynomial(D d, [[maybe_unused]] V x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return hn::Set(d, first);
  } else {
    return hn::MulAdd(polynomial(d, x, rest...), x, hn::Set(d, first));
  }
}

/// Taylor's series near 0, and beyond that Abramowitz and Stegun's formula 7.1.26.
template <class D, class V>
HWY_INLINE V error_function(D d, V x) {
  const V one = hn::Set(d, 1);
  const V square = hn::Mul(x, x);
  const V series = polynomial(d, square, 1.0F, -1.0F / 3, 1.0F / 10, -1.0F / 42, 1.0F / 216,
                              -1.0F / 1320, 1.0F / 9360, -1.0F / 75600);
  const V near = hn::Mul(hn::Mul(x, hn::Set(d, 1.1283791671F)), series);

  const V t = hn::Div(one, hn::MulAdd(hn::Abs(x), hn::Set(d, 0.3275911F), one));
  const V tail = polynomial(d, t, 0.0F, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F,
                            1.061405429F);
  const V far = hn::CopySign(hn::NegMulAdd(tail, exponential(d, hn::Neg(square)), one), x);
  return hn::IfThenElse(hn::Lt(square, hn::Set(d, 0.64F)), near, far);
}

}  // namespace tensorkiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
