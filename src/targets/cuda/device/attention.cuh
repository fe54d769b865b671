#pragma once

// Attention on tensor cores without storing the scores. A warp takes 16 queries through the keys,
// 64 at a time, and rescales its sums whenever it meets a higher score (Dao et al.,
// FlashAttention).

#include "attention_mask.cuh"
#include "attention_products.cuh"
#include "attention_staging.cuh"
#include "functions.cuh"
#include "shared_memory.cuh"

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

TK_INLINE float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Combines a value over the four lanes that share a row of a tensor-core block.
template <class Combine>
TK_INLINE float across_quad(float value, Combine combine) {
  value = combine(value, __shfl_xor_sync(0xffffffff, value, 1));
  return combine(value, __shfl_xor_sync(0xffffffff, value, 2));
}

/// Takes a warp's sums through `staging`, so that each thread finishes 8 adjacent columns.
template <class Epilogue, int kDepth>
TK_INLINE void finish_queries(const auto& args, const auto& sum, const float (&scale)[2],
                              Index first_row, Index rows, float* staging) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int panel = 0; panel < kDepth; panel += 64) {
#pragma unroll
    for (int i = 0; i < 16 && panel + i / 2 * 8 < kDepth; ++i) {
      const float* pair = &sum[panel / 8 + i / 2][i % 2 * 2];
      float* to = staging + (lane / 4 + i % 2 * 8) * kStagingPitch + i / 2 * 8 + lane % 4 * 2;
      *reinterpret_cast<float2*>(to) = {pair[0] * scale[i % 2], pair[1] * scale[i % 2]};
    }
    __syncwarp();
    const int column = panel + lane % 8 * 8;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = i * 4 + lane / 8;
      if (row >= rows || column >= kDepth) continue;
      const auto subject = load<Access::packed, 8>(staging + row * kStagingPitch + lane % 8 * 8);
      Epilogue::write(
          args, first_row + row, column,
          Epilogue::apply(Epilogue::load_columns(args, column),
                          Epilogue::load_cells(args, first_row + row, column), subject.at));
    }
    __syncwarp();
  }
}

/// `kMaskAccess` is packed if the mask can be read two keys at a time. Without `kScalesFirst` the
/// scale, which must be positive, is applied with the exponential, where it costs nothing.
template <class Epilogue, class Products, int kDepth, int kWarps, Access kMaskAccess,
          bool kScalesFirst, class Args, class T, class Mask>
TK_INLINE void attention(const Args& args, const AttentionProblem<T, Mask>& p) {
  constexpr int kPanels = (kDepth + 63) / 64;
  constexpr int kTileBytes = kPanels * kPanelBytes;
  constexpr bool kMasked = !kSame<Mask, NoMask>;
  constexpr float kLog2e = 1.4426950408889634F;

  const float never = __uint_as_float(0xff800000);
  extern __shared__ __align__(1024) char shared[];
  const unsigned stages = __cvta_generic_to_shared(shared);  // Twice a tile of keys and of values.
  const int lane = threadIdx.x % 32;

  Index batch = block_number(args);
  const Index first_query = (p.query_tiles.take(batch) * kWarps + threadIdx.x / 32) * 16;
  const Index first_row = batch * p.query_count + first_query;
  const Index head = p.heads.take(batch);
  // Rows beyond the end repeat the last query, and are not stored.
  const Index query[2] = {fn::min<Index>(first_query + lane / 4, p.query_count - 1),
                          fn::min<Index>(first_query + lane / 4 + 8, p.query_count - 1)};

  const auto fetch = [&](Index first_key) {
    const unsigned to = stages + first_key / kKeys % 2 * 2 * kTileBytes;
#pragma unroll
    for (int i = 0; i < kKeys * kPanels / (4 * kWarps) && first_key < p.key_count; ++i) {
      const int row = i / kPanels * 4 * kWarps + threadIdx.x / 8;
      const int chunk = i % kPanels * 8 + threadIdx.x % 8;
      const bool exists = first_key + row < p.key_count && chunk < kDepth / 8;
      const Index key = first_key + row;
      const unsigned place = to + panel_offset(row, chunk);
      copy_async<false>(place,
                        p.keys.at(batch, head) + (exists ? key * p.keys.strides[2] + chunk * 8 : 0),
                        exists);
      copy_async<false>(
          place + kTileBytes,
          p.values.at(batch, head) + (exists ? key * p.values.strides[2] + chunk * 8 : 0), exists);
    }
    commit_copies();
  };

  await_predecessor();
  fetch(0);
  unsigned q[kDepth / 16][4];
#pragma unroll
  for (int i = 0; i < kDepth / 4; ++i) {
    const T* row = p.queries.at(batch, head) + query[i % 2] * p.queries.strides[2];
    q[i / 4][i % 4] = *reinterpret_cast<const unsigned*>(row + i / 2 * 8 + lane % 4 * 2);
  }
  fetch(kKeys);

  float sum[kPanels * 8][4] = {};
  float highest[2] = {never, never};
  float total[2] = {};
  const float factor = kScalesFirst ? kLog2e : p.scale * kLog2e;
  for (Index first_key = 0; first_key < p.key_count; first_key += kKeys) {
    // The mask is read first, which hides its latency behind the wait for the tile.
    MaskTile<Mask, kMaskAccess> mask;
    if constexpr (kMasked) {
      const Mask* rows = p.mask.at(batch, head);
      mask.read({rows + query[0] * p.mask.strides[2], rows + query[1] * p.mask.strides[2]},
                p.mask.strides[3], first_key + lane % 4 * 2, p.key_count);
    }
    await_copies<1>();
    Products::publish_tiles();
    const unsigned tile = stages + first_key / kKeys % 2 * 2 * kTileBytes;
    const int keys = fn::min<Index>(p.key_count - first_key, kKeys);
    const int groups = first_query < p.query_count ? (keys + 15) / 16 : 0;
    float score[kKeys / 8][4] = {};
    Products::score(score, q, tile, groups);

    // Score `i` of block `j` is for query `i / 2` of this thread's two.
    const auto each_score = [&](auto visit) {
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i) visit(score[i / 4][i % 4], i / 4, i % 4);
    };
    each_score([&](float& value, int j, int i) {
      if (kScalesFirst) value *= p.scale;
      if constexpr (kSame<Mask, bool>) {
        value = mask.at(j, i) ? value : never;
      } else if constexpr (kMasked) {
        value += widen(mask.at(j, i));
      }
    });
    if (keys < kKeys) {
      each_score([&](float& value, int j, int i) {
        value = j * 8 + i % 2 < keys - lane % 4 * 2 ? value : never;
      });
    }
    float top[2] = {highest[0], highest[1]};
    each_score([&](float value, int, int i) { top[i / 2] = fmaxf(top[i / 2], value); });
    float base[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      top[half] = across_quad(top[half], [](float a, float b) { return fmaxf(a, b); });
      base[half] = top[half] == never ? 0 : top[half];
      const float shrink = power_of_two((highest[half] - base[half]) * factor);
      highest[half] = top[half];
      total[half] *= shrink;
#pragma unroll
      for (int i = 0; i < kDepth / 4; ++i) sum[i / 2][2 * half + i % 2] *= shrink;
    }

    unsigned weights[kKeys / 16][4] = {};
#pragma unroll
    for (int group = 0; group < kKeys / 16; ++group) {
      if (group >= groups) break;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float* pair = &score[2 * group + i / 2][i % 2 * 2];
#pragma unroll
        for (int k = 0; k < 2; ++k) {
          pair[k] = power_of_two((pair[k] - base[i % 2]) * factor);
          total[i % 2] += pair[k];
        }
        weights[group][i] = pack_pair<T>(pair[0], pair[1]);
      }
    }
    Products::weigh(sum, weights, tile + kTileBytes, groups);
    if (first_key + 2 * kKeys < p.key_count) __syncthreads();
    fetch(first_key + 2 * kKeys);
  }

#pragma unroll
  for (float& part : total) {
    const float all = across_quad(part, [](float a, float b) { return a + b; });
    part = all == 0 ? 0 : 1 / all;
  }
  __syncthreads();  // The staging takes the place of the tiles.
  finish_queries<Epilogue, kDepth>(
      args, sum, total, first_row, p.query_count - first_query,
      reinterpret_cast<float*>(shared) + threadIdx.x / 32 * 16 * kStagingPitch);
}
