#pragma once

// The functions of ops/elementwise.h, under the same names.

#include "base.cuh"

namespace fn {

#define TK_FROM_LIBRARY(name)                            \
  TK_INLINE float name(float x) { return ::name##f(x); } \
  TK_INLINE double name(double x) { return ::name(x); }
// clang-format off
TK_FROM_LIBRARY(floor) TK_FROM_LIBRARY(ceil) TK_FROM_LIBRARY(trunc) TK_FROM_LIBRARY(sqrt)
TK_FROM_LIBRARY(exp) TK_FROM_LIBRARY(expm1) TK_FROM_LIBRARY(log) TK_FROM_LIBRARY(log1p)
TK_FROM_LIBRARY(sin) TK_FROM_LIBRARY(cos) TK_FROM_LIBRARY(tan) TK_FROM_LIBRARY(asin)
TK_FROM_LIBRARY(acos) TK_FROM_LIBRARY(atan) TK_FROM_LIBRARY(sinh) TK_FROM_LIBRARY(cosh)
TK_FROM_LIBRARY(tanh) TK_FROM_LIBRARY(asinh) TK_FROM_LIBRARY(acosh) TK_FROM_LIBRARY(atanh)
TK_FROM_LIBRARY(erf) TK_FROM_LIBRARY(erfc) TK_FROM_LIBRARY(lgamma)
#undef TK_FROM_LIBRARY

/// Integers wrap, which C++ only promises of unsigned ones.
template <class T> TK_INLINE auto wrapping(T x) {
  if constexpr (kIsFloat<T>) return x; else return static_cast<unsigned long long>(x);
}

template <class T> TK_INLINE T neg(T x) { return -wrapping(x); }
template <class T> TK_INLINE T add(T x, T y) { return wrapping(x) + wrapping(y); }
template <class T> TK_INLINE T sub(T x, T y) { return wrapping(x) - wrapping(y); }
template <class T> TK_INLINE T mul(T x, T y) { return wrapping(x) * wrapping(y); }
template <class T> TK_INLINE T round(T x) { return ::rint(x); }
template <class T> TK_INLINE T sigmoid(T x) { return 1 / (1 + exp(-x)); }
template <class T> TK_INLINE T pow(T x, T y) { return ::pow(x, y); }
template <class T> TK_INLINE T atan2(T x, T y) { return ::atan2(x, y); }
template <class T> TK_INLINE T min(T x, T y) { return x < y || x != x ? x : y; }
template <class T> TK_INLINE T max(T x, T y) { return x > y || x != x ? x : y; }
template <class T> TK_INLINE T bit_not(T x) { return ~x; }
template <class T> TK_INLINE T bit_and(T x, T y) { return x & y; }
template <class T> TK_INLINE T bit_or(T x, T y) { return x | y; }
template <class T> TK_INLINE T bit_xor(T x, T y) { return x ^ y; }
template <class T> TK_INLINE bool equal(T x, T y) { return x == y; }
template <class T> TK_INLINE bool less(T x, T y) { return x < y; }
template <class T> TK_INLINE bool less_equal(T x, T y) { return x <= y; }
template <class T> TK_INLINE T select(bool condition, T x, T y) { return condition ? x : y; }
TK_INLINE bool bit_not(bool x) { return !x; }
// A few ulps from exact, at a third of the cost of a correctly rounded division.
TK_INLINE float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }
// clang-format on

template <class T>
TK_INLINE T abs(T x) {
  if constexpr (kIsFloat<T>) return ::fabs(x);
  return x > 0 ? x : neg(x);
}

template <class T>
TK_INLINE T div(T x, T y) {
  if constexpr (kIsFloat<T>) return x / y;
  return y == 0 ? T(0) : (T(-1) < T(1) && y == T(-1)) ? neg(x) : T(x / y);
}

template <class T>
TK_INLINE T rem(T x, T y) {
  if constexpr (kIsFloat<T>) return ::fmod(x, y);
  return y == 0 ? T(0) : sub(x, mul(div(x, y), y));
}

template <class T>
TK_INLINE T shift_left(T x, T y) {
  return wrapping(y) < 8 * sizeof(T) ? T(wrapping(x) << y) : T(0);
}

template <class T>
TK_INLINE T shift_right(T x, T y) {
  return wrapping(y) < 8 * sizeof(T) ? T(x >> y) : T(x >> (8 * sizeof(T) - 1) >> 1);
}

/// As exact as adding 1 to the library's `erf`, in half the instructions: the sum does not keep the
/// digits that `erf` works for near 0. The polynomial is a minimax fit to log2(erfc(t)) / t.
TK_INLINE float one_plus_erf(float x) {
  constexpr float kFit[] = {-4.53584071e-05F, 0.00044550607F, -0.00148943672F, -0.000774637563F,
                            0.0282536875F,    -0.148481622F,  -0.918416381F,   -1.62790859F};
  const float t = fabsf(x);
  float tail = kFit[0];
#pragma unroll
  for (int i = 1; i < 8; ++i) tail = fmaf(tail, t, kFit[i]);
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(tail) : "f"(tail * t));
  return x < 0 ? tail : 2 - tail;
}

#if __CUDA_ARCH__ >= 800
TK_INLINE float min(float x, float y) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
TK_INLINE float max(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
#endif

}  // namespace fn
