#pragma once

// Products of tiles in shared memory. A tile's row is 64 half elements, as eight chunks of 16
// bytes, and chunk `c` of row `r` lies at `c ^ (r % 8)`. That spreads ldmatrix over all banks, and
// is the layout that wgmma calls the 128-byte swizzle.

#include "base.cuh"

constexpr int kTileDepth = 64;
constexpr int kRowBytes = 128;

/// The type in which products of `T` are summed.
template <class T>
struct Summing {
  using Sum = float;
};
template <>
struct Summing<BytePair> {
  using Sum = int;
};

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

/// The same bytes as 16 x 32 and 32 x 8 integers.
template <class T>
TK_INLINE void mma(int (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(d[i % 2 * 2]), "+r"(d[i % 2 * 2 + 1])
        : "r"(a[i]), "r"(i < 2 ? b0 : b1));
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

  typename Summing<T>::Sum sum[kBlockRows][kBlockColumns][4] = {};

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
