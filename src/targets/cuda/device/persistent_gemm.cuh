#pragma once

// The implicit GEMM for problems with many tiles, on Hopper. One block stays on each
// multiprocessor. Its first warpgroup only fetches. The other two take tiles in turn, so that one's
// epilogue runs while the other has the tensor cores.
//
// The weights' columns are interleaved so that the sums that wgmma leaves in a thread belong to 8
// adjacent columns of the result, and need no trip through shared memory.

#include "gemm_input.cuh"

/// A barrier in shared memory. Its phases alternate between parity 0 and 1.
struct Barrier {
  unsigned address;

  TK_INLINE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }
  TK_INLINE void wait(int parity) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
  TK_INLINE void arrive_as_warp() const {
    if (threadIdx.x % 32 != 0) return;
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  /// Arrives once this thread's copy_async calls so far have finished.
  TK_INLINE void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }
  /// Arrives once the copy engine has moved these bytes.
  TK_INLINE void arrive_after_bulk_copy(unsigned to, const void* from, int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(to),
        "l"(from), "r"(bytes), "r"(address)
        : "memory");
  }
};

/// A place in the ring of stages, which are followed in shared memory by their barriers.
template <int kStages, int kStageBytes>
struct Ring {
  unsigned start;
  int stage = 0;
  int parity = 0;

  TK_INLINE unsigned data() const { return start + stage * kStageBytes; }
  TK_INLINE Barrier barrier(int index) const { return {start + kStages * kStageBytes + 8 * index}; }
  TK_INLINE Barrier filled() const { return barrier(stage); }
  TK_INLINE Barrier emptied() const { return barrier(kStages + stage); }
  TK_INLINE Barrier turn(int consumer) const { return barrier(2 * kStages + consumer); }
  TK_INLINE void advance() {
    if (++stage == kStages) stage = 0, parity ^= 1;
  }
  TK_INLINE void skip(int count) {
    parity ^= (stage + count) / kStages & 1;
    stage = (stage + count) % kStages;
  }
};

template <class Epilogue, int kBlockRows, int kBlockColumns, class T>
TK_INLINE void finish_tile(const auto& args, const GemmProblem<T>& p, int tile_row, int tile_column,
                           const float (&sum)[kBlockRows][kBlockColumns][4]) {
  constexpr int kGroups = kBlockColumns / 4;
  const auto each_row = [&](int group, auto visit) {
    const int column = tile_column + group * 32 + threadIdx.x % 4 * 8;
#pragma unroll
    for (int i = 0; i < 2 * kBlockRows; ++i) {
      const int row =
          tile_row + i / 2 * 64 + threadIdx.x / 32 % 4 * 16 + i % 2 * 8 + threadIdx.x % 32 / 4;
      if (row < p.rows && column < p.columns) visit(i, row, column);
    }
  };
  // One group's operands are on their way while the group before is finished.
  typename Epilogue::Cells cells[2][2 * kBlockRows];
  typename Epilogue::Columns columns[2];
  const auto fetch = [&](int group) {
    each_row(group, [&](int i, int row, int column) {
      if (i == 0) columns[group % 2] = Epilogue::load_columns(args, column);
      cells[group % 2][i] = Epilogue::load_cells(args, row, column);
    });
  };
  fetch(0);
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    if (group + 1 < kGroups) fetch(group + 1);
    each_row(group, [&](int i, int row, int column) {
      float subject[8];
#pragma unroll
      for (int lane = 0; lane < 8; ++lane)
        subject[lane] = sum[i / 2][group * 4 + lane / 2][i % 2 * 2 + lane % 2];
      Epilogue::write(args, row, column,
                      Epilogue::apply(columns[group % 2], cells[group % 2][i], subject));
    });
  }
}

template <int kRows, int kColumns, int kStages, bool kWindowed, class Epilogue, class T>
TK_INLINE void persistent_gemm(const auto& args, const GemmProblem<T>& p) {
  constexpr int kGroupThreads = 128;
  constexpr int kGroupWarps = 4;
  extern __shared__ __align__(1024) char shared[];
  Ring<kStages, (kRows + kColumns) * kRowBytes> ring{unsigned(__cvta_generic_to_shared(shared))};
  if (threadIdx.x == 0) {
    for (int i = 0; i < kStages; ++i) ring.barrier(i).init(kGroupThreads + 1);
    for (int i = kStages; i < 2 * kStages + 2; ++i) ring.barrier(i).init(kGroupWarps);
    fence_for_async_proxy();
  }
  __syncthreads();
  const int tiles = (p.rows + kRows - 1) / kRows * p.column_tiles.value;
  const int steps = (p.depth + kTileDepth - 1) / kTileDepth;
  const int role = __shfl_sync(0xffffffff, threadIdx.x / kGroupThreads, 0);
  await_predecessor();

  if (role == 0) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 72;");
    for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
      Index row_tile = tile;
      const char* weights = p.weights + p.column_tiles.take(row_tile) * kColumns * kRowBytes;
      const InputTiles<T, kRows, kGroupThreads, kWindowed> input(p, row_tile * kRows);
#pragma unroll 1
      for (int step = 0; step < steps; ++step, weights += p.depth_tile_bytes, ring.advance()) {
        ring.emptied().wait(ring.parity ^ 1);
        if (threadIdx.x == 0) {
          ring.filled().arrive_after_bulk_copy(ring.data() + kRows * kRowBytes, weights,
                                               kColumns * kRowBytes);
        }
        input.fetch(step, ring.data());
        ring.filled().arrive_after_copies();
      }
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 216;");
    const int consumer = role - 1;
    int turn_parity = consumer ^ 1;  // The first consumer's first wait passes at once.
    ring.skip(consumer * steps);
    for (int tile = blockIdx.x + consumer * gridDim.x; tile < tiles; tile += 2 * gridDim.x) {
      WarpgroupSums<T, kRows / 64, kColumns> sums;
      ring.turn(consumer).wait(turn_parity);
      turn_parity ^= 1;
      Barrier in_use{};
#pragma unroll 1
      for (int step = 0; step < steps; ++step, ring.advance()) {
        ring.filled().wait(ring.parity);
        fence_for_async_proxy();
        sums.multiply(ring.data(), ring.data() + kRows * kRowBytes);
        sums.template wait<1>();
        if (step > 0) in_use.arrive_as_warp();
        in_use = ring.emptied();
      }
      ring.turn(consumer ^ 1).arrive_as_warp();
      sums.template wait<0>();
      in_use.arrive_as_warp();
      ring.skip(steps);
      Index row_tile = tile;
      const int tile_column = p.column_tiles.take(row_tile) * kColumns;
      finish_tile<Epilogue>(args, p, row_tile * kRows, tile_column, sums.sum);
    }
  }
}
