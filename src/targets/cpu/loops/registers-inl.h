// Whole and partial vectors of float32. The guard lets the file in once for each instruction set.
#if defined(TENSORKILN_REGISTERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORKILN_REGISTERS_INL_H
#undef TENSORKILN_REGISTERS_INL_H
#else
#define TENSORKILN_REGISTERS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "targets/cpu/loops/rows.h"

#undef TK_HAS_AVX512
#define TK_HAS_AVX512 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)

HWY_BEFORE_NAMESPACE();
namespace tensorkiln::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr std::int64_t kLanes = hn::MaxLanes(Floats());

/// An array of vectors. GCC compiles an implicit constructor, such as that of std::array, without
/// this instruction set, and it then cannot call the constructor of a NEON vector.
template <class T, int kCount>
class Registers {
 public:
  HWY_INLINE Registers() {}  // NOLINT: it must not be the default one.
  template <class... More>
  HWY_INLINE Registers(T first, T second, More... more) : each_{first, second, more...} {}

  HWY_INLINE T& operator[](std::size_t i) { return each_[i]; }
  HWY_INLINE const T& operator[](std::size_t i) const { return each_[i]; }

 private:
  T each_[kCount];  // NOLINT: see above.
};

template <int kCount>
using Vectors = Registers<Vector, kCount>;

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Floats(), to); }

/// GCC would otherwise load the vector again for each multiply-add that uses it.
HWY_INLINE Vector load_once(const float* from) {
  Vector value = load(from);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("" : "+v"(value.raw));
#endif
  return value;
}

/// Takes a line from the other cores' caches before it is written.
HWY_INLINE void prefetch_to_write(const float* at) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm volatile("prefetchw (%0)" : : "r"(at));
#else
  __builtin_prefetch(at, 1);
#endif
}

/// Touches only the first lanes of a vector in memory, and loads zeros into the others.
class SomeLanes {
 public:
#if TK_HAS_AVX512
  explicit HWY_INLINE SomeLanes(std::int64_t count)
      : mask_(hn::FirstN(Floats(), std::min(count, kLanes))) {}

  HWY_INLINE Vector load(const float* from) const { return hn::MaskedLoad(mask_, Floats(), from); }
  HWY_INLINE void store(Vector value, float* to) const {
    hn::BlendedStore(value, mask_, Floats(), to);
  }

 private:
  hn::Mask<Floats> mask_;
#else
  explicit HWY_INLINE SomeLanes(std::int64_t count) : count_(count) {}

  HWY_INLINE Vector load(const float* from) const {
    return HWY_LIKELY(count_ >= kLanes) ? hn::LoadU(Floats(), from) : load_part(from, count_);
  }
  HWY_INLINE void store(Vector value, float* to) const {
    HWY_LIKELY(count_ >= kLanes) ? hn::StoreU(value, Floats(), to) : store_part(value, to, count_);
  }

 private:
  static HWY_NOINLINE Vector load_part(const float* from, std::int64_t count) {
    std::array<float, kLanes> some{};
    for (std::int64_t i = 0; i < kLanes; ++i) some[i] = i < count ? from[i] : 0;
    return hn::LoadU(Floats(), some.data());
  }
  static HWY_NOINLINE void store_part(Vector value, float* to, std::int64_t count) {
    std::array<float, kLanes> all;
    hn::StoreU(value, Floats(), all.data());
    std::copy_n(all.data(), count, to);
  }

  std::int64_t count_;
#endif
};

HWY_INLINE Vector load(const float* from, std::int64_t count) {
  return HWY_LIKELY(count >= kLanes) ? load(from) : SomeLanes(count).load(from);
}
HWY_INLINE void store(Vector value, float* to, std::int64_t count) {
  HWY_LIKELY(count >= kLanes) ? store(value, to) : SomeLanes(count).store(value, to);
}

/// Keeps NaN.
HWY_INLINE Vector clamp(Vector x, Vector low, Vector high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::Min(high, hn::Max(low, x));  // These give their second operand if one is NaN.
#else
  return hn::IfThenElse(hn::Lt(x, low), low, hn::IfThenElse(hn::Gt(x, high), high, x));
#endif
}

/// The first `count` lanes of `sum`, finished as the elements at that place.
HWY_INLINE Vector finished(Vector sum, const Finish& finish, std::int64_t row, std::int64_t column,
                           std::int64_t count = kLanes) {
  if (finish.bias != nullptr) sum = hn::Add(sum, load(finish.bias + column, count));
  if (finish.addend.data != nullptr) sum = hn::Add(sum, load(finish.addend[row] + column, count));
  return clamp(sum, splat(finish.low), splat(finish.high));
}

// Highway 1.0 has no target with these instructions. Callers check that the processor has them.
#if TK_HAS_AVX512
HWY_INLINE __m256i to_bfloat16(Vector value) {
  __m256i halves;
  asm("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(value.raw));
  return halves;
}

HWY_INLINE Vector to_bfloat16(Vector first, Vector second) {
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(first.raw) : "v"(first.raw), "v"(second.raw));
  return first;
}

/// Each lane of `a` and `b` holds two bfloat16.
HWY_INLINE Vector add_pair_products(Vector a, Vector b, Vector sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
}
#endif

/// Stores `count` elements at a column of a row of float32, or with kPairs of bfloat16.
template <bool kPairs>
HWY_INLINE void store_as(Vector value, float* row, std::int64_t column,
                         std::int64_t count = kLanes) {
#if TK_HAS_AVX512
  if constexpr (kPairs) {
    auto* to = reinterpret_cast<__m256i*>(reinterpret_cast<std::uint16_t*>(row) + column);
    if (HWY_LIKELY(count >= kLanes)) return _mm256_storeu_si256(to, to_bfloat16(value));
    return _mm256_mask_storeu_epi16(to, hn::FirstN(Floats(), count).raw, to_bfloat16(value));
  }
#endif
  store(value, row + column, count);
}

}  // namespace tensorkiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
