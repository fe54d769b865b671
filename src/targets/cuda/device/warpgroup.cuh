#pragma once

// wgmma, Hopper's product of the tiles of tensor_core.cuh. A group of four warps takes 64 rows, and
// each warp 16 of them. A product runs on until it is awaited.

#include "tensor_core.cuh"

#if __CUDA_ARCH__ == 900
/// Makes what threads wrote to shared memory visible to wgmma and the copy engine.
TK_INLINE void fence_for_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

TK_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TK_INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
TK_INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving a use of the sums across this point.
TK_INLINE void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
TK_INLINE void pin(int& sum) { asm volatile("" : "+r"(sum)::"memory"); }
template <class T, int kCount>
TK_INLINE void pin(T (&sums)[kCount]) {
#pragma unroll
  for (T& sum : sums) pin(sum);
}

/// The address, 1024 bytes between groups of eight rows, and the swizzle; in units of 16 bytes.
TK_INLINE unsigned long long describe_tile(unsigned address) {
  return (address & 0x3ffff) >> 4 | 1ULL << 16 | 64ULL << 32 | 1ULL << 62;
}

// clang-format off
#define TK_SUMS_8(as, j) as(d[j][0]), as(d[j][1]), as(d[j][2]), as(d[j][3])
#define TK_SUMS_32(as, j) TK_SUMS_8(as, j), TK_SUMS_8(as, j + 1), TK_SUMS_8(as, j + 2), TK_SUMS_8(as, j + 3)
#define TK_SUMS_64(as, j) TK_SUMS_32(as, j), TK_SUMS_32(as, j + 4)
#define TK_SUMS_96(as, j) TK_SUMS_64(as, j), TK_SUMS_32(as, j + 8)
#define TK_SUMS_128(as, j) TK_SUMS_64(as, j), TK_SUMS_64(as, j + 8)
#define TK_SUMS_192(as, j) TK_SUMS_128(as, j), TK_SUMS_64(as, j + 16)
#define TK_SUMS_256(as, j) TK_SUMS_128(as, j), TK_SUMS_128(as, j + 16)
#define TK_NAMES_32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define TK_NAMES_64 TK_NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define TK_NAMES_96 TK_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define TK_NAMES_128 TK_NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define TK_NAMES_160 TK_NAMES_128 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79"
#define TK_NAMES_192 TK_NAMES_160 ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define TK_NAMES_224 TK_NAMES_192 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"
#define TK_NAMES_256 TK_NAMES_224 ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
#define TK_WGMMA(width, form, as, rest)                                                       \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #width form " {" TK_NAMES_##width "}, " \
                 rest ";" : TK_SUMS_##width(as, 0) : "l"(a), "l"(b))
#define TK_CASE(width, tiles)                                                                 \
    if constexpr (kColumns == width && kSame<T, Half>)                                        \
      TK_WGMMA(width, "k16.f32.f16.f16", "+f", tiles ", 1, 1, 1, 0, 0");                      \
    if constexpr (kColumns == width && kSame<T, BFloat>)                                      \
      TK_WGMMA(width, "k16.f32.bf16.bf16", "+f", tiles ", 1, 1, 1, 0, 0");                    \
    if constexpr (kColumns == width && kSame<T, BytePair>)                                    \
      TK_WGMMA(width, "k32.s32.s8.s8", "+r", tiles ", 1")

template <class T, int kColumns, class Sum>
TK_INLINE void wgmma(Sum (*d)[4], unsigned long long a, unsigned long long b) {
  TK_CASE(32, "%16, %17");
  TK_CASE(64, "%32, %33");
  TK_CASE(96, "%48, %49");
  TK_CASE(128, "%64, %65");
  TK_CASE(192, "%96, %97");
  TK_CASE(256, "%128, %129");
}

/// 64 columns, with the left operand as mma.sync takes it. With `kTransposed`, the rows of `b` are
/// the depth.
template <class T, bool kTransposed>
TK_INLINE void wgmma_from_registers(float (*d)[4], const unsigned (&a)[4], unsigned long long b) {
#define TK_FROM_REGISTERS(type)                                                               \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type " {" TK_NAMES_64  \
               "}, {%32, %33, %34, %35}, %36, 1, 1, 1, %37;" : TK_SUMS_64("+f", 0)           \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(kTransposed)))
  if constexpr (kSame<T, Half>) TK_FROM_REGISTERS("f16"); else TK_FROM_REGISTERS("bf16");
}
// clang-format on

/// A warpgroup's sums for `kBlockRows` times 64 rows.
template <class T, int kBlockRows, int kColumns>
struct WarpgroupSums {
  typename Summing<T>::Sum sum[kBlockRows][kColumns / 8][4] = {};

  template <int kPending>
  TK_INLINE void wait() {
    await_products<kPending>();
    if constexpr (kPending == 0) pin(sum);
  }

  TK_INLINE void multiply(unsigned left, unsigned right) {
    const unsigned long long a = describe_tile(left);
    const unsigned long long b = describe_tile(right);
    begin_products();
#pragma unroll
    for (int chunk = 0; chunk < 8; chunk += 2) {
#pragma unroll
      for (int i = 0; i < kBlockRows; ++i) {
        wgmma<T, kColumns>(sum[i], a + chunk + i * 64 * kRowBytes / 16, b + chunk);
      }
    }
    commit_products();
  }
};

/// A tile shared by the block's warpgroups, 64 rows each.
template <class T, int kRows, int kColumns>
struct WarpgroupProduct : WarpgroupSums<T, 1, kColumns> {
  static constexpr int kThreads = 2 * kRows;
  static constexpr int kBlockRows = 1;
  static constexpr int kBlockColumns = kColumns / 8;

  TK_INLINE static int first_row() { return threadIdx.x / 32 * 16; }
  TK_INLINE static int first_column() { return 0; }

  TK_INLINE static void publish_tiles() {
    fence_for_async_proxy();
    __syncthreads();
  }

  TK_INLINE void multiply(unsigned left, unsigned right) {
    WarpgroupSums<T, 1, kColumns>::multiply(left + threadIdx.x / 128 * 64 * kRowBytes, right);
  }
};
#endif
