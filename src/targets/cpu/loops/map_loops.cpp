#include <cmath>
#include <limits>

#include "ir/half.h"
#include "targets/cpu/loops/vector_loops.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/loops/map_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "targets/cpu/loops/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorkiln::cpu::HWY_NAMESPACE {
namespace {

using ops::Fn;

template <Fn fn, class D, class V>
HWY_INLINE V apply(D d, V a, [[maybe_unused]] V b, [[maybe_unused]] V c) {
  [[maybe_unused]] const V one = hn::Set(d, 1);
  if constexpr (fn == Fn::neg) return hn::Neg(a);
  if constexpr (fn == Fn::abs) return hn::Abs(a);
  if constexpr (fn == Fn::floor) return hn::Floor(a);
  if constexpr (fn == Fn::ceil) return hn::Ceil(a);
  if constexpr (fn == Fn::round) return hn::Round(a);
  if constexpr (fn == Fn::trunc) return hn::Trunc(a);
  if constexpr (fn == Fn::sqrt) return hn::Sqrt(a);
  if constexpr (fn == Fn::exp) return exponential(d, a);
  if constexpr (fn == Fn::log) return logarithm(d, a);
  if constexpr (fn == Fn::expm1) return exponential_less_one(d, a);
  if constexpr (fn == Fn::log1p) return logarithm_of_one_plus(d, a);
  if constexpr (fn == Fn::tanh) return keep_nan(a, hn::Tanh(d, a));
  if constexpr (fn == Fn::erf) return error_function(d, a);
  if constexpr (fn == Fn::sigmoid) return hn::Div(one, hn::Add(one, exponential(d, hn::Neg(a))));
  if constexpr (fn == Fn::add) return hn::Add(a, b);
  if constexpr (fn == Fn::sub) return hn::Sub(a, b);
  if constexpr (fn == Fn::mul) return hn::Mul(a, b);
  if constexpr (fn == Fn::div) return hn::Div(a, b);
  if constexpr (fn == Fn::min) return minimum(a, b);
  if constexpr (fn == Fn::max) return maximum(a, b);
  if constexpr (fn == Fn::bit_not) return hn::Sub(one, a);
  if constexpr (fn == Fn::bit_and) return hn::And(a, b);
  if constexpr (fn == Fn::bit_or) return hn::Or(a, b);
  if constexpr (fn == Fn::bit_xor) return hn::Xor(a, b);
  if constexpr (fn == Fn::equal) return hn::IfThenElseZero(hn::Eq(a, b), one);
  if constexpr (fn == Fn::less) return hn::IfThenElseZero(hn::Lt(a, b), one);
  if constexpr (fn == Fn::less_equal) return hn::IfThenElseZero(hn::Le(a, b), one);
  if constexpr (fn == Fn::select) return hn::IfThenElse(hn::Eq(a, hn::Zero(d)), c, b);
}

template <Fn fn, class D>
HWY_INLINE std::int64_t map_from(D d, std::int64_t i, const Arguments& arguments, float* out,
                                 std::int64_t count) {
  const auto [a, b, c] = arguments;
  for (const std::int64_t step = lanes(d); i + step <= count; i += step) {
    const auto result = apply<fn>(d, hn::LoadU(d, a + i), hn::LoadU(d, b + i), hn::LoadU(d, c + i));
    hn::StoreU(result, d, out + i);
  }
  return i;
}

template <Fn fn>
void map_vectors(const Arguments& arguments, float* out, std::int64_t count) {
  map_from<fn>(OneLane(), map_from<fn>(AllLanes(), 0, arguments, out, count), arguments, out,
               count);
}

}  // namespace

/// Null if the function has no vector form.
MapLoop vector_loop(Fn fn) {
  switch (fn) {
#define X(name) \
  case Fn::name: return map_vectors<Fn::name>;
    // clang-format off
    X(neg) X(abs) X(floor) X(ceil) X(round) X(trunc) X(sqrt) X(exp) X(log) X(tanh) X(erf) X(sigmoid)
    X(expm1) X(log1p) X(add) X(sub) X(mul) X(div) X(min) X(max) X(bit_not) X(bit_and) X(bit_or) X(bit_xor)
    X(equal) X(less) X(less_equal) X(select)
    default: return nullptr;
    // clang-format on
#undef X
  }
}

}  // namespace tensorkiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorkiln::cpu {
namespace {

using ops::Fn;

HWY_EXPORT(vector_loop);

template <float (*function)(float)>
void map_unary(const Arguments& arguments, float* out, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) out[i] = function(arguments[0][i]);
}

template <float (*function)(float, float)>
void map_binary(const Arguments& arguments, float* out, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) out[i] = function(arguments[0][i], arguments[1][i]);
}

template <class Stored>
float round_to(float x) {
  return static_cast<float>(static_cast<Stored>(x));
}

/// `lgammaf` writes the sign to a global.
float log_gamma(float x) {
  int sign = 0;
  return ::lgammaf_r(x, &sign);
}

MapLoop cast_loop(DType dtype) {
  switch (dtype) {
    case DType::boolean: return map_unary<round_to<bool>>;
    case DType::float16: return map_unary<round_to<Float16>>;
    case DType::bfloat16: return map_unary<round_to<BFloat16>>;
    default: return map_unary<round_to<float>>;
  }
}

}  // namespace

MapLoop map_loop(Fn fn, DType dtype) {
  switch (fn) {
    case Fn::cast: return cast_loop(dtype);
    case Fn::sin: return map_unary<::sinf>;
    case Fn::cos: return map_unary<::cosf>;
    case Fn::tan: return map_unary<::tanf>;
    case Fn::asin: return map_unary<::asinf>;
    case Fn::acos: return map_unary<::acosf>;
    case Fn::atan: return map_unary<::atanf>;
    case Fn::sinh: return map_unary<::sinhf>;
    case Fn::cosh: return map_unary<::coshf>;
    case Fn::asinh: return map_unary<::asinhf>;
    case Fn::acosh: return map_unary<::acoshf>;
    case Fn::atanh: return map_unary<::atanhf>;
    case Fn::erfc: return map_unary<::erfcf>;
    case Fn::lgamma: return map_unary<log_gamma>;
    case Fn::rem: return map_binary<::fmodf>;
    case Fn::pow: return map_binary<::powf>;
    case Fn::atan2: return map_binary<::atan2f>;
    default: return HWY_DYNAMIC_DISPATCH(vector_loop)(fn);
  }
}

}  // namespace tensorkiln::cpu
#endif
