// Activations of vectors. The guard lets the file in once for each instruction set.
#if defined(TENSORKILN_ACTIVATIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORKILN_ACTIVATIONS_INL_H
#undef TENSORKILN_ACTIVATIONS_INL_H
#else
#define TENSORKILN_ACTIVATIONS_INL_H
#endif

#include "targets/cpu/loops/registers-inl.h"
#include "targets/cpu/loops/row_loops.h"
#include "targets/cpu/loops/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorkiln::cpu::HWY_NAMESPACE {

/// The arithmetic beside products in float32.
struct Fine {
  /// Quicker than `exponential`. Within a relative 3e-7, except that it gives 0 below e^-87.7 and
  /// infinity above e^88.4.
  static HWY_INLINE Vector exp(Vector x) {
    x = clamp(x, splat(-88), splat(89));
    // Adding this rounds to a whole power of 2, and leaves its biased exponent in the lowest bits.
    const Vector rounder = splat(0x1.8p23F + 127);
    const Vector biased = hn::MulAdd(x, splat(1.44269504F), rounder);
    const Vector power = hn::Sub(biased, rounder);
    const Vector rest =
        hn::MulAdd(power, splat(2.12194440e-4F), hn::MulAdd(power, splat(-0.693359375F), x));
    const auto exponent = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), biased));
    return hn::Mul(polynomial(Floats(), rest, 1.0F, 0.999999707F, 0.499991483F, 0.166676376F,
                              0.0418980987F, 0.00829028375F),
                   hn::BitCast(Floats(), exponent));
  }
  static HWY_INLINE Vector divide(Vector a, Vector b) { return hn::Div(a, b); }
};

#if TK_HAS_AVX512
/// The arithmetic beside products in bfloat16: within 1e-4, far less than that type rounds.
struct Rough {
  static HWY_INLINE Vector exp(Vector x) {
    const Vector power = hn::Mul(x, splat(1.44269504F));
    const Vector fraction{_mm512_reduce_ps(power.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
    const Vector factor =
        polynomial(Floats(), fraction, 1.0F, 0.69511679F, 0.22764499F, 0.07706704F);
    return {_mm512_maskz_scalef_ps(0xFFFF, factor.raw, power.raw)};
  }
  static HWY_INLINE Vector divide(Vector a, Vector b) {
    return hn::Mul(a, hn::ApproximateReciprocal(b));
  }
};
#endif

/// `numerator / (1 + e^x)`.
template <class Math>
HWY_INLINE Vector over_one_plus_exp(Vector numerator, Vector x) {
  return Math::divide(numerator, hn::Add(splat(1), Math::exp(x)));
}

/// The normal distribution function, by Abramowitz and Stegun's formula 26.2.17: within 1e-7.
template <class Math>
HWY_INLINE Vector normal_share_below(Vector x) {
  const Vector t = Math::divide(splat(1), hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1)));
  const Vector series = polynomial(Floats(), t, 0.127414796F, -0.142248368F, 0.710706871F,
                                   -0.726576014F, 0.530702714F);
  const Vector tail = hn::Mul(hn::Mul(series, t), Math::exp(hn::Mul(hn::Mul(x, x), splat(-0.5F))));
  return hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail));
}

template <class Math, Activation kind>
HWY_INLINE Vector activate(Vector x) {
  if constexpr (kind == Activation::sigmoid) return over_one_plus_exp<Math>(splat(1), hn::Neg(x));
  if constexpr (kind == Activation::silu) return over_one_plus_exp<Math>(x, hn::Neg(x));
  if constexpr (kind == Activation::gelu) return hn::Mul(x, normal_share_below<Math>(x));
  if constexpr (kind == Activation::tanh_gelu) {
    return over_one_plus_exp<Math>(
        x, hn::Mul(x, polynomial(Floats(), hn::Mul(x, x), -1.59576912F, -0.0713548163F)));
  }
  if constexpr (kind == Activation::hard_swish) {
    return hn::Mul(x, hn::Mul(clamp(hn::Add(x, splat(3)), splat(0), splat(6)), splat(1.0F / 6)));
  }
  return x;
}

}  // namespace tensorkiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
