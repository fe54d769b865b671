#pragma once

// The two products of attention, for a warp's 16 queries and a tile of 64 keys or values. Such a
// tile is cut into panels of 64 columns, each laid out as tensor_core.cuh says.

#include "warpgroup.cuh"

constexpr int kKeys = 64;
constexpr int kPanelBytes = kKeys * kRowBytes;

TK_INLINE unsigned panel_offset(int row, int chunk) {
  return chunk / 8 * kPanelBytes + chunk_offset(row, chunk % 8);
}

/// With mma.sync. `groups` says how many groups of 16 keys exist.
template <class T, int kDepth>
struct WarpAttention {
  TK_INLINE static void publish_tiles() { __syncthreads(); }

  TK_INLINE static void score(float (&scores)[kKeys / 8][4], const unsigned (&q)[kDepth / 16][4],
                              unsigned keys, int groups) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int j = 0; j < kKeys / 16; ++j) {
#pragma unroll
      for (int k = 0; k < kDepth / 16 && j < groups; ++k) {
        unsigned b[4];
        load_blocks(b,
                    keys + panel_offset(j * 16 + lane / 16 * 8 + lane % 8, 2 * k + lane / 8 % 2));
        mma<T>(scores[2 * j], q[k], b[0], b[1]);
        mma<T>(scores[2 * j + 1], q[k], b[2], b[3]);
      }
    }
  }

  TK_INLINE static void weigh(auto& sum, const unsigned (&weights)[kKeys / 16][4], unsigned values,
                              int groups) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int j = 0; j < kKeys / 16; ++j) {
#pragma unroll
      for (int n = 0; n < kDepth / 8 && j < groups; n += 2) {
        unsigned b[4];
        load_blocks_transposed(b, values + panel_offset(j * 16 + lane % 16, n + lane / 16));
        mma<T>(sum[n], weights[j], b[0], b[1]);
        mma<T>(sum[n + 1], weights[j], b[2], b[3]);
      }
    }
  }
};

#if __CUDA_ARCH__ == 900
/// With wgmma, by which four warps read each tile once. It always takes whole tiles and panels.
template <class T, int kDepth>
struct WarpgroupAttention {
  TK_INLINE static void publish_tiles() {
    fence_for_async_proxy();
    __syncthreads();
  }

  TK_INLINE static void score(float (&scores)[kKeys / 8][4], const unsigned (&q)[kDepth / 16][4],
                              unsigned keys, int /*groups*/) {
    run_products(scores, [&] {
#pragma unroll
      for (int k = 0; k < kDepth / 16; ++k) {
        wgmma_from_registers<T, false>(scores, q[k], describe_tile(keys + panel_offset(0, 2 * k)));
      }
    });
  }

  TK_INLINE static void weigh(auto& sum, const unsigned (&weights)[kKeys / 16][4], unsigned values,
                              int /*groups*/) {
    run_products(sum, [&] {
#pragma unroll
      for (int j = 0; j < kKeys / 16; ++j) {
#pragma unroll
        for (int n = 0; n < kDepth / 8; n += 8) {
          wgmma_from_registers<T, true>(&sum[n], weights[j],
                                        describe_tile(values + panel_offset(j * 16, n)));
        }
      }
    });
  }

 private:
  TK_INLINE static void run_products(auto& sums, auto issue) {
    pin(sums);
    begin_products();
    issue();
    commit_products();
    await_products<0>();
    pin(sums);
  }
};
#endif
