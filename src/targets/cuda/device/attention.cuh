#pragma once

// Attention on tensor cores without storing the scores. A warp takes 16 queries through the keys,
// 64 at a time, and rescales its sums whenever it meets a higher score (Dao et al.,
// FlashAttention).

#include "functions.cuh"
#include "shared_memory.cuh"
#include "tensor_core.cuh"

/// [batch, head, row, column]
template <class T>
struct Heads {
  const T* data;
  Index strides[4];

  TK_INLINE const T* at(Index batch, Index head) const {
    return data + batch * strides[0] + head * strides[1];
  }
};

struct NoMask {};

template <class T, class Mask>
struct AttentionProblem {
  Heads<T> queries, keys, values;
  Heads<Mask> mask;
  Divisor heads;
  Divisor query_tiles;
  Index query_count;
  Index key_count;
  float scale;
};

template <class T>
TK_INLINE unsigned pack_pair(float low, float high) {
  return convert<T>(low).bits | unsigned{convert<T>(high).bits} << 16;
}

TK_INLINE float exponential(float x) {
  constexpr float kLog2e = 1.4426950408889634F;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * kLog2e));
  return x;
}

/// Combines a value over the four lanes that share a row of a tensor-core block.
template <class Combine>
TK_INLINE float across_quad(float value, Combine combine) {
  value = combine(value, __shfl_xor_sync(0xffffffff, value, 1));
  return combine(value, __shfl_xor_sync(0xffffffff, value, 2));
}

/// `kMaskAccess` is packed if the mask can be read two keys at a time.
template <class Epilogue, int kDepth, int kWarps, Access kMaskAccess, class Args, class T,
          class Mask>
TK_INLINE void attention(const Args& args, const AttentionProblem<T, Mask>& p) {
  constexpr int kKeys = 64;
  constexpr int kPitch = 2 * kDepth + 16;  // In bytes; the padding avoids bank conflicts.
  constexpr int kTileBytes = kKeys * kPitch;

  const float never = __uint_as_float(0xff800000);
  extern __shared__ __align__(1024) char shared[];
  const unsigned stages = __cvta_generic_to_shared(shared);  // Twice a tile of keys and of values.
  const int lane = threadIdx.x % 32;

  Index batch = blockIdx.x;
  const Index first_query = (p.query_tiles.take(batch) * kWarps + threadIdx.x / 32) * 16;
  const Index first_row = batch * p.query_count;
  const Index head = p.heads.take(batch);
  const bool has_queries = first_query < p.query_count;
  // Rows beyond the end repeat the last query, and are not stored.
  const Index query[2] = {fn::min<Index>(first_query + lane / 4, p.query_count - 1),
                          fn::min<Index>(first_query + lane / 4 + 8, p.query_count - 1)};

  const auto fetch = [&](Index first_key) {
    const unsigned to = stages + first_key / kKeys % 2 * 2 * kTileBytes;
    for (int i = threadIdx.x; i < kKeys * kDepth / 8 && first_key < p.key_count; i += 32 * kWarps) {
      const int row = i / (kDepth / 8);
      const int column = i % (kDepth / 8) * 8;
      const bool exists = first_key + row < p.key_count;
      const Index key = exists ? first_key + row : 0;
      const unsigned place = to + row * kPitch + 2 * column;
      copy_async<false>(place, p.keys.at(batch, head) + key * p.keys.strides[2] + column, exists);
      copy_async<false>(place + kTileBytes,
                        p.values.at(batch, head) + key * p.values.strides[2] + column, exists);
    }
    commit_copies();
  };

  await_predecessor();
  fetch(0);
  fetch(kKeys);
  unsigned q[kDepth / 16][4];
#pragma unroll
  for (int i = 0; i < kDepth / 4; ++i) {
    const T* row = p.queries.at(batch, head) + query[i % 2] * p.queries.strides[2];
    q[i / 4][i % 4] = *reinterpret_cast<const unsigned*>(row + i / 2 * 8 + lane % 4 * 2);
  }

  float sum[kDepth / 8][4] = {};
  float highest[2] = {never, never};
  float total[2] = {};
  for (Index first_key = 0; first_key < p.key_count; first_key += kKeys) {
    // The mask is read first, which hides its latency behind the wait for the tile.
    constexpr bool kMasked = !kSame<Mask, NoMask>;
    Lanes<Mask, 2> mask[kKeys / 8][2];
#pragma unroll
    for (int i = 0; kMasked && i < kKeys / 4; ++i) {
      const Index key = first_key + i / 2 * 8 + lane % 4 * 2;
      if (key >= p.key_count) break;
      const Mask* row = p.mask.at(batch, head) + query[i % 2] * p.mask.strides[2];
      mask[i / 2][i % 2] =
          load<kMaskAccess, 2>(row + key * p.mask.strides[3], p.mask.strides[3], p.key_count - key);
    }
    await_copies<1>();
    __syncthreads();
    const unsigned tile = stages + first_key / kKeys % 2 * 2 * kTileBytes;
    const auto each_block_of_keys = [&](auto visit) {
#pragma unroll
      for (int j = 0; j < kKeys / 8; j += 2) {
        if (has_queries && first_key + j * 8 < p.key_count) visit(j);
      }
    };

    float score[kKeys / 8][4] = {};
    each_block_of_keys([&](int j) {
#pragma unroll
      for (int k = 0; k < kDepth / 16; ++k) {
        unsigned b[4];
        load_blocks(b,
                    tile + ((j + lane / 16) * 8 + lane % 8) * kPitch + k * 32 + lane / 8 % 2 * 16);
        mma<T>(score[j], q[k], b[0], b[1]);
        mma<T>(score[j + 1], q[k], b[2], b[3]);
      }
    });

    float top[2] = {highest[0], highest[1]};
    const Index keys_left = p.key_count - first_key - lane % 4 * 2;
    each_block_of_keys([&](int j) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int block = j + i / 4;
        const int half = i / 2 % 2;
        float value = score[block][i % 4] * p.scale;
        bool counts = block * 8 + i % 2 < keys_left;
        if constexpr (kSame<Mask, bool>) {
          counts = counts && mask[block][half].at[i % 2];
        } else if constexpr (kMasked) {
          value += widen(mask[block][half].at[i % 2]);
        }
        score[block][i % 4] = counts ? value : never;
        top[half] = fmaxf(top[half], score[block][i % 4]);
      }
    });
    float base[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      top[half] = across_quad(top[half], [](float a, float b) { return fmaxf(a, b); });
      base[half] = top[half] == never ? 0 : top[half];
      const float shrink = exponential(highest[half] - base[half]);
      highest[half] = top[half];
      total[half] *= shrink;
#pragma unroll
      for (int i = 0; i < kDepth / 4; ++i) sum[i / 2][2 * half + i % 2] *= shrink;
    }

    each_block_of_keys([&](int j) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        float& value = score[j + i / 4][i % 4];
        value = exponential(value - base[i / 2 % 2]);
        total[i / 2 % 2] += value;
      }
      const unsigned a[4] = {pack_pair<T>(score[j][0], score[j][1]),
                             pack_pair<T>(score[j][2], score[j][3]),
                             pack_pair<T>(score[j + 1][0], score[j + 1][1]),
                             pack_pair<T>(score[j + 1][2], score[j + 1][3])};
#pragma unroll
      for (int n = 0; n < kDepth / 8; n += 2) {
        unsigned b[4];
        load_blocks_transposed(
            b, tile + kTileBytes + (j * 8 + lane % 16) * kPitch + (n + lane / 16) * 16);
        mma<T>(sum[n], a, b[0], b[1]);
        mma<T>(sum[n + 1], a, b[2], b[3]);
      }
    });
    if (first_key + 2 * kKeys < p.key_count) __syncthreads();
    fetch(first_key + 2 * kKeys);
  }

#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float all = across_quad(total[half], [](float a, float b) { return a + b; });
    const float scale = all == 0 ? 0 : 1 / all;
    if (first_query + lane / 4 + 8 * half >= p.query_count) continue;
    const Index row = first_row + query[half];
#pragma unroll
    for (int n = 0; n < kDepth / 8; ++n) {
      const Index column = n * 8 + lane % 4 * 2;
      const float pair[2] = {sum[n][2 * half] * scale, sum[n][2 * half + 1] * scale};
      Epilogue::write(args, row, column,
                      Epilogue::apply(Epilogue::load_columns(args, column),
                                      Epilogue::load_cells(args, row, column), pair));
    }
  }
}
