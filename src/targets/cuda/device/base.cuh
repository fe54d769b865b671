#pragma once

// Types and memory access for every kernel. The generated source defines `Index` first.
// No CUDA header is included: they may be absent, and they would double the time to compile.

#define TK_INLINE __device__ __forceinline__

struct Half {
  unsigned short bits;
};
struct BFloat {
  unsigned short bits;
};

/// Two int8 elements.
struct BytePair {
  unsigned short bits;
};
/// A CUtensorMap.
struct alignas(128) TensorMap {
  unsigned long long opaque[16];
};

template <class T>
TK_INLINE T widen(T value) {
  return value;
}
TK_INLINE float widen(Half value) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
}
TK_INLINE float widen(BFloat value) { return __uint_as_float(unsigned{value.bits} << 16); }

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;
template <class T>
constexpr bool kIsFloat = kSame<T, float> || kSame<T, double>;

/// The bits of 1.5 * 2^23, near which floats are the integers. Adding it converts small numbers at
/// several times the rate of the conversion instructions.
constexpr int kUnitsBits = 0x4b400000;

template <class To, class From>
TK_INLINE To convert(From value) {
  if constexpr (kSame<To, Half>) {
    Half result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(static_cast<float>(value)));
    return result;
  } else if constexpr (kSame<To, BFloat>) {
    const unsigned word = __float_as_uint(static_cast<float>(value));
    const unsigned rounded = (word + 0x7fff + ((word >> 16) & 1)) >> 16;
    return {static_cast<unsigned short>(value != value ? 0x7fc0 : rounded)};
  } else if constexpr (kSame<To, float> && sizeof(From) == 1 && !kSame<From, bool>) {
    return __int_as_float(kUnitsBits + value) - __int_as_float(kUnitsBits);
  } else if constexpr (kIsFloat<From> && !kIsFloat<To> && !kSame<To, bool> && sizeof(To) < 8) {
    return static_cast<To>(static_cast<long long>(value));  // Wraps, as on the host.
  } else {
    return static_cast<To>(value);
  }
}

/// The neighbouring elements of a row that one thread handles.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Lanes {
  T at[kCount];
};

/// Two floats as halves in one word.
template <class T>
TK_INLINE unsigned pack_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  unsigned pair;
  if constexpr (kSame<T, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  return convert<T>(low).bits | unsigned{convert<T>(high).bits} << 16;
#endif
}

/// Fills whole words where it can, which the compiler does not think of.
template <class To, int kCount, class From>
TK_INLINE Lanes<To, kCount> convert_lanes(const From (&values)[kCount]) {
  Lanes<To, kCount> result;
  unsigned* words = reinterpret_cast<unsigned*>(&result);
  if constexpr ((kSame<To, Half> || kSame<To, BFloat>)&&kCount % 2 == 0) {
#pragma unroll
    for (int i = 0; i < kCount; i += 2) words[i / 2] = pack_pair<To>(values[i], values[i + 1]);
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) result.at[i] = convert<To>(values[i]);
  }
  return result;
}

/// Rounds to the nearest int8. Newer GPUs round, clamp and pack two numbers in one instruction.
template <int kCount>
TK_INLINE Lanes<signed char, kCount> saturate(const float (&values)[kCount]) {
  const auto pack = [&](int i, unsigned upper) {
    asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;"
        : "+r"(upper)
        : "r"(__float2int_rn(values[(i + 1) % kCount])), "r"(__float2int_rn(values[i])));
    return upper;
  };
  Lanes<signed char, kCount> result;
#pragma unroll
  for (int i = 0; i < kCount; i += kCount % 4 == 0 ? 4 : 1) {
    if constexpr (kCount % 4 == 0) {
      reinterpret_cast<unsigned*>(&result)[i / 4] = pack(i, pack(i + 2, 0));
    } else {
      result.at[i] = pack(i, 0);
    }
  }
  return result;
}

template <int kCount>
TK_INLINE float byte_as_float(const Lanes<signed char, kCount>& bytes, int lane) {
  if constexpr (kCount % 4 != 0) return convert<float>(bytes.at[lane]);
  const unsigned offset = reinterpret_cast<const unsigned*>(&bytes)[lane / 4] ^ 0x80808080;
  return __int_as_float(__byte_perm(offset, kUnitsBits, 0x7650 + lane % 4)) -
         __int_as_float(kUnitsBits + 128);
}

/// Copies in the widest words that the alignment allows.
template <class T>
TK_INLINE void move(void* to, const void* from) {
  const auto in_words = [&](auto word) {
    using Word = decltype(word);
#pragma unroll
    for (int i = 0; i < sizeof(T) / sizeof(Word); ++i) {
      static_cast<Word*>(to)[i] = static_cast<const Word*>(from)[i];
    }
  };
  if constexpr (alignof(T) == 16) {
    in_words(uint4{});
  } else if constexpr (alignof(T) == 8) {
    in_words(uint2{});
  } else {
    *static_cast<T*>(to) = *static_cast<const T*>(from);
  }
}

enum class Access {
  packed,   ///< Adjacent, aligned, and all inside the tensor.
  same,     ///< One element for all lanes.
  strided,  ///< One by one, and only the first `count`.
};

template <Access kAccess, int kCount, class T>
TK_INLINE Lanes<T, kCount> load(const T* from, Index stride = 1, Index count = kCount) {
  Lanes<T, kCount> lanes;
  if constexpr (kAccess == Access::packed) {
    move<Lanes<T, kCount>>(&lanes, from);
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      lanes.at[i] = from[kAccess == Access::strided && i < count ? i * stride : 0];
    }
  }
  return lanes;
}

template <Access kAccess, int kCount, class T>
TK_INLINE void store(const Lanes<T, kCount>& lanes, T* to, Index stride = 1, Index count = kCount) {
  if constexpr (kAccess == Access::packed) {
    move<Lanes<T, kCount>>(to, &lanes);
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < count) to[i * stride] = lanes.at[i];
    }
  }
}

/// A size with what it takes to divide by it in three instructions. The host computes the rest.
struct Divisor {
  Index value;
  Index multiplier;
  Index shift;

  TK_INLINE Index divide(Index number) const {
    if constexpr (sizeof(Index) == 8) return number / value;
    return (__umulhi(number, multiplier) + unsigned(number)) >> shift;
  }
  /// Gives the remainder, and leaves the quotient in `number`.
  TK_INLINE Index take(Index& number) const {
    const Index quotient = divide(number);
    const Index remainder = number - quotient * value;
    number = quotient;
    return remainder;
  }
};

/// Which share of the work this block takes.
TK_INLINE Index block_number(const auto& args) {
  return args.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
}

/// From compute capability 9.0 a kernel starts while its predecessor still runs. Until it has
/// called this it may read constants, and must touch no other memory.
TK_INLINE void await_predecessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  // After a kernel that overfills the GPU, an early successor would crowd its blocks onto the few
  // multiprocessors that have room first.
  constexpr unsigned kThreadsOfOneWave = 100000;
  if (gridDim.x * gridDim.z * blockDim.x <= kThreadsOfOneWave) {
    asm volatile("griddepcontrol.launch_dependents;");
  }
#endif
}
