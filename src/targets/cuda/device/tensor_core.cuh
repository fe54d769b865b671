#pragma once

// Products of tiles in shared memory. A tile's row is 64 half elements, as eight chunks of 16
// bytes, and chunk `c` of row `r` lies at `c ^ (r % 8)`. That spreads ldmatrix over all banks, and
// is the layout that wgmma calls the 128-byte swizzle.

#include "base.cuh"

constexpr int kTileDepth = 64;
constexpr int kRowBytes = 128;

TK_INLINE unsigned chunk_offset(int row, int chunk) {
  return row * kRowBytes + ((chunk ^ (row & 7)) << 4);
}

/// Loads four 8 x 8 blocks. Each lane gives the address of one of their rows.
TK_INLINE void load_blocks(unsigned (&to)[4], unsigned address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(address)
               : "memory");
}

TK_INLINE void load_blocks_transposed(unsigned (&to)[4], unsigned address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(address)
               : "memory");
}

/// Adds a 16 x 16 block times a 16 x 8 one to `d`.
template <class T>
TK_INLINE void mma(float (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
#define TK_MMA(type)                                                    \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type            \
      ".f32 "                                                           \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                  \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kSame<T, Half>) {
    TK_MMA("f16");
  } else {
    TK_MMA("bf16");
  }
#undef TK_MMA
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b0 : b1));
  }
#endif
}

/// Both kinds of product leave a warp's sums as `sum[i][j]`, for the 16 x 8 block `(i, j)`:
/// lane `l` has rows `l / 4` and `l / 4 + 8`, and in each, two columns from `l % 4 * 2`.
///
/// This one is mma.sync, for any GPU with tensor cores.
template <class T, int kRows, int kColumns, int kWarpRows, int kWarpColumns>
struct WarpProduct {
  static constexpr int kThreads = 32 * kWarpRows * kWarpColumns;
  static constexpr int kBlockRows = kRows / kWarpRows / 16;
  static constexpr int kBlockColumns = kColumns / kWarpColumns / 8;

  float sum[kBlockRows][kBlockColumns][4] = {};

  TK_INLINE static int first_row() { return threadIdx.x / 32 / kWarpColumns * kBlockRows * 16; }
  TK_INLINE static int first_column() {
    return threadIdx.x / 32 % kWarpColumns * kBlockColumns * 8;
  }

  TK_INLINE static void publish_tiles() { __syncthreads(); }
  template <int kPending>
  TK_INLINE void wait() {}

  TK_INLINE void multiply(unsigned left, unsigned right) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int chunk = 0; chunk < 8; chunk += 2) {
      unsigned a[kBlockRows][4];
#pragma unroll
      for (int i = 0; i < kBlockRows; ++i) {
        load_blocks(a[i], left + chunk_offset(first_row() + i * 16 + lane % 16, chunk + lane / 16));
      }
#pragma unroll
      for (int j = 0; j < kBlockColumns; j += 2) {
        unsigned b[4];
        const int row = first_column() + (j + lane / 16) * 8 + lane % 8;
        load_blocks(b, right + chunk_offset(row, chunk + lane / 8 % 2));
#pragma unroll
        for (int i = 0; i < kBlockRows; ++i) {
          mma<T>(sum[i][j], a[i], b[0], b[1]);
          mma<T>(sum[i][j + 1], a[i], b[2], b[3]);
        }
      }
    }
  }
};

#if __CUDA_ARCH__ == 900
/// Makes what threads wrote to shared memory visible to wgmma and the copy engine.
TK_INLINE void fence_for_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// wgmma, for Hopper: a group of four warps takes `kBlockRows` times 64 rows, each warp 16 of every
/// 64. A product runs on until `wait`.
template <class T, int kBlockRows, int kColumns>
struct WarpgroupSums {
  float sum[kBlockRows][kColumns / 8][4] = {};

  template <int kPending>
  TK_INLINE void wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
    if constexpr (kPending == 0) pin_sums();
  }

  TK_INLINE void multiply(unsigned left, unsigned right) {
    constexpr int kWidth = kColumns < 128 ? kColumns : 128;
    const unsigned long long a = describe(left);
    const unsigned long long b = describe(right);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int chunk = 0; chunk < 8; chunk += 2) {
#pragma unroll
      for (int column = 0; column < kColumns; column += kWidth) {
#pragma unroll
        for (int i = 0; i < kBlockRows; ++i) {
          wgmma<kWidth>(&sum[i][column / 8], a + chunk + i * 64 * kRowBytes / 16,
                        b + chunk + column * kRowBytes / 16);
        }
      }
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

 private:
  /// Keeps the compiler from reading the sums before the wait.
  TK_INLINE void pin_sums() {
#pragma unroll
    for (int i = 0; i < kBlockRows * kColumns / 8; ++i) {
      float(&block)[4] = sum[i % kBlockRows][i / kBlockRows];
      asm volatile("" : "+f"(block[0]), "+f"(block[1]), "+f"(block[2]), "+f"(block[3])::"memory");
    }
  }

  /// The address, 1024 bytes between groups of eight rows, and the swizzle; in units of 16 bytes.
  TK_INLINE static unsigned long long describe(unsigned address) {
    return (address & 0x3ffff) >> 4 | 1ULL << 16 | 64ULL << 32 | 1ULL << 62;
  }

  template <int kWidth>
  TK_INLINE static void wgmma(float (*d)[4], unsigned long long a, unsigned long long b) {
    // clang-format off
#define TK_SUMS_8(j) "+f"(d[j][0]), "+f"(d[j][1]), "+f"(d[j][2]), "+f"(d[j][3])
#define TK_SUMS_32(j) TK_SUMS_8(j), TK_SUMS_8(j + 1), TK_SUMS_8(j + 2), TK_SUMS_8(j + 3)
#define TK_SUMS_64(j) TK_SUMS_32(j), TK_SUMS_32(j + 4)
#define TK_SUMS_96(j) TK_SUMS_64(j), TK_SUMS_32(j + 8)
#define TK_SUMS_128(j) TK_SUMS_64(j), TK_SUMS_64(j + 8)
#define TK_NAMES_32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define TK_NAMES_64 TK_NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define TK_NAMES_96 TK_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define TK_NAMES_128 TK_NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define TK_WGMMA(width, type, tiles)                                                  \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k16.f32." type "." type  \
                 " {" TK_NAMES_##width "}, " tiles ", 1, 1, 1, 0, 0;"                 \
                 : TK_SUMS_##width(0) : "l"(a), "l"(b))
#define TK_CASE(width, tiles)                                                         \
    if constexpr (kWidth == width && kSame<T, Half>) TK_WGMMA(width, "f16", tiles);   \
    if constexpr (kWidth == width && kSame<T, BFloat>) TK_WGMMA(width, "bf16", tiles)
    TK_CASE(32, "%16, %17");
    TK_CASE(64, "%32, %33");
    TK_CASE(96, "%48, %49");
    TK_CASE(128, "%64, %65");
    // clang-format on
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
