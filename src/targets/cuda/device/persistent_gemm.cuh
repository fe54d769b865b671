#pragma once

// The implicit GEMM for problems with many tiles, on Hopper. One block stays on each
// multiprocessor. Its first warpgroup only fetches. The other two either take tiles in turn, so
// that one's epilogue runs while the other has the tensor cores, or share the rows of a larger
// tile. The blocks of a cluster take neighbouring rows, and each fetches its part of the weights
// for all.
//
// The weights' columns are interleaved so that the sums that wgmma leaves in a thread belong to
// adjacent columns of the result, and need no trip through shared memory.

#include "barrier.cuh"
#include "gemm_input.cuh"

constexpr int kGroupThreads = 128;

/// Fetches a tile's input with all threads of a warpgroup. It takes any strides and channels.
template <class T, int kRows, bool kWindowed>
struct ThreadFetch {
  static constexpr int kThreads = kGroupThreads;
  static constexpr int kExpectedBytes = 0;

  InputTiles<T, kRows, kGroupThreads, kWindowed> tiles;

  TK_INLINE ThreadFetch(const auto&, const GemmProblem<T>& p, int first_row)
      : tiles(p, first_row) {}

  TK_INLINE void fetch(int step, unsigned to, Barrier filled) const {
    tiles.fetch(step, to);
    filled.arrive_after_copies();
  }
};

/// The same with the copy engine, for one thread to ask of it.
template <class T, int kRows, bool kWindowed>
struct EngineFetch {
  static constexpr int kThreads = 1;
  static constexpr int kExpectedBytes = kRows * kRowBytes;

  const TensorMap& map;
  const GemmProblem<T>& p;
  Index image;
  int left;
  int top;

  TK_INLINE EngineFetch(const auto& args, const GemmProblem<T>& p, int first_row)
      : map(args.map), p(p), image(first_row) {
    if constexpr (kWindowed) {
      left = p.result_width.take(image) * p.x.step - p.x.pad;
      top = p.result_height.take(image) * p.y.step - p.y.pad;
    }
  }

  TK_INLINE void fetch(int step, unsigned to, Barrier filled) const {
    Index tap = step * kTileDepth;
    if constexpr (kWindowed) {
      const int channel = p.channels.take(tap);
      const int dx = p.window_width.take(tap) * p.x.dilation;
      copy_taps(to, map, channel, left, top, image, dx, tap * p.y.dilation, filled);
    } else {
      copy_box(to, map, tap, image, filled);
    }
  }
};

/// Applies the epilogue to a warpgroup's sums, a group of columns at a time. The operands of as
/// many groups as `kRegisters` hold are fetched ahead, the first ones before the product starts.
template <class Epilogue, int kBlockRows, int kColumns, int kRegisters>
struct TileFinisher {
  using Cells = typename Epilogue::Cells[2 * kBlockRows];
  using Constants = typename Epilogue::Columns;
  static constexpr int kLanes = Epilogue::kLanes;
  static constexpr int kGroups = kColumns / (4 * kLanes);
  static constexpr int kFreeBytes = 4 * (kRegisters - kBlockRows * kColumns / 2);
  static constexpr int kConstantSlots =
      kGroups > 1 && 2 * (sizeof(Constants) + sizeof(Cells)) <= kFreeBytes ? 2 : 1;
  static constexpr int kFitting =
      (kFreeBytes - kConstantSlots * int(sizeof(Constants))) / int(sizeof(Cells));
  static constexpr int kCellSlots = kFitting < 1 ? 1 : kFitting < kGroups ? kFitting : kGroups;

  int first_row;
  int first_column;
  int rows;
  int columns;
  Cells cells[kCellSlots];
  Constants constants[kConstantSlots];

  TK_INLINE TileFinisher(const auto& args, const auto& p, int tile_row, int tile_column)
      : first_row(tile_row + threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4),
        first_column(tile_column + threadIdx.x % 4 * kLanes),
        rows(p.rows),
        columns(p.columns) {
#pragma unroll
    for (int group = 0; group < kCellSlots; ++group) fetch_cells(args, group);
#pragma unroll
    for (int group = 0; group < kConstantSlots; ++group) fetch_constants(args, group);
  }

  TK_INLINE int column_of(int group) const { return first_column + group * 4 * kLanes; }

  TK_INLINE void each_row(int group, auto visit) {
#pragma unroll
    for (int i = 0; i < 2 * kBlockRows; ++i) {
      const int row = first_row + i / 2 * 64 + i % 2 * 8;
      if (group < kGroups && row < rows && column_of(group) < columns) visit(i, row);
    }
  }

  TK_INLINE void fetch_cells(const auto& args, int group) {
    each_row(group, [&](int i, int row) {
      cells[group % kCellSlots][i] = Epilogue::load_cells(args, row, column_of(group));
    });
  }

  TK_INLINE void fetch_constants(const auto& args, int group) {
    if (group >= kGroups || column_of(group) >= columns) return;
    constants[group % kConstantSlots] = Epilogue::load_columns(args, column_of(group));
  }

  TK_INLINE void finish(const auto& args, const auto& sum) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      each_row(group, [&](int i, int row) {
        float subject[kLanes];
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane)
          subject[lane] = sum[i / 2][(group * kLanes + lane) / 2][i % 2 * 2 + lane % 2];
        Epilogue::write(args, row, column_of(group),
                        Epilogue::apply(constants[group % kConstantSlots],
                                        cells[group % kCellSlots][i], subject));
      });
      fetch_constants(args, group + kConstantSlots);
      fetch_cells(args, group + kCellSlots);
    }
  }
};

template <int kRows, int kColumns, int kStages, bool kTogether, int kCluster, class Fetch,
          class Epilogue, class T>
TK_INLINE void persistent_gemm(const auto& args, const GemmProblem<T>& p) {
  constexpr int kGroupWarps = 4;
  constexpr int kOwnRows = kTogether ? kRows / 2 : kRows;
  constexpr int kWeightBytes = kColumns * kRowBytes;
  constexpr bool kByEngine = Fetch::kThreads == 1;
  constexpr int kRegisters = kByEngine ? 232 : 216;  // Of each consumer.
  extern __shared__ __align__(1024) char shared[];
  Ring<kStages, (kRows + kColumns) * kRowBytes> ring{unsigned(__cvta_generic_to_shared(shared))};
  const int tiles = (p.rows + kRows * kCluster - 1) / (kRows * kCluster) * p.column_tiles.value;
  const int steps = (p.depth + kTileDepth - 1) / kTileDepth;
  const auto corner_of = [&](int tile) {
    Index row_tile = args.backwards ? tiles - 1 - tile : tile;
    const int column = p.column_tiles.take(row_tile) * kColumns;
    return int2{int(row_tile * kCluster + (kCluster > 1 ? blockIdx.z : 0)) * kRows, column};
  };

  if (threadIdx.x == 0) {
    if constexpr (kByEngine) prefetch(args.map);
    for (int i = 0; i < kStages; ++i) {
      ring.barrier(i).init(kByEngine ? 1 : kGroupThreads + 1);
      ring.barrier(kStages + i).init(kGroupWarps * kCluster * (kTogether ? 2 : 1));
    }
    for (int consumer = 0; consumer < 2; ++consumer) ring.turn(consumer).init(kGroupWarps);
    fence_for_async_proxy();
  } else if (threadIdx.x == 32 && blockIdx.z == 0) {
    // Blocks with the same columns share out the depth, so the cache has it all before the start.
    const char* weights = p.weights + corner_of(blockIdx.x).y * kRowBytes;
    const int sharers = max(p.column_tiles.divide(gridDim.x), 1);
    for (int step = p.column_tiles.divide(blockIdx.x); step < steps; step += sharers) {
      prefetch_in_bulk(weights + static_cast<long long>(step) * p.depth_tile_bytes, kWeightBytes);
    }
  }
  if constexpr (kCluster > 1) {
    cluster_release();
    cluster_wait();
  } else {
    __syncthreads();
  }
  const int role = __shfl_sync(0xffffffff, threadIdx.x / kGroupThreads, 0);
  await_predecessor();

  if (role == 0) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kByEngine ? 40 : 72));
    if (threadIdx.x >= Fetch::kThreads) return;
    const int part = kCluster > 1 ? blockIdx.z * (kWeightBytes / kCluster) : 0;
    for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
      const int2 corner = corner_of(tile);
      const char* weights = p.weights + corner.y * kRowBytes + part;
      const Fetch input(args, p, corner.x);
#pragma unroll 1
      for (int step = 0; step < steps; ++step, weights += p.depth_tile_bytes, ring.advance()) {
        ring.emptied().wait(ring.parity ^ 1);
        if (threadIdx.x == 0) {
          ring.filled().arrive_and_expect(kWeightBytes + Fetch::kExpectedBytes);
          copy_in_bulk<kCluster>(ring.data() + kRows * kRowBytes + part, weights,
                                 kWeightBytes / kCluster, ring.filled());
        }
        input.fetch(step, ring.data(), ring.filled());
      }
    }
    if (!kByEngine) asm volatile("cp.async.wait_all;" ::: "memory");
    // The block must stay until the others have made their last arrivals at its barriers.
    for (int i = 0; kCluster > 1 && i < kStages; ++i, ring.advance()) {
      ring.emptied().wait(ring.parity ^ 1);
    }
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
    const int consumer = role - 1;
    const int own_row = kTogether ? consumer * kOwnRows : 0;
    int turn_parity = consumer ^ 1;  // The first consumer's first wait passes at once.
    if (!kTogether) ring.skip(consumer * steps);
    for (int tile = blockIdx.x + (kTogether ? 0 : consumer * gridDim.x); tile < tiles;
         tile += (kTogether ? 1 : 2) * gridDim.x) {
      const int2 corner = corner_of(tile);
      TileFinisher<Epilogue, kOwnRows / 64, kColumns, kRegisters - 40> finisher(
          args, p, corner.x + own_row, corner.y);
      WarpgroupSums<T, kOwnRows / 64, kColumns> sums;
      if (!kTogether) ring.turn(consumer).wait(turn_parity);
      turn_parity ^= 1;
      Barrier in_use{};
#pragma unroll 1
      for (int step = 0; step < steps; ++step, ring.advance()) {
        ring.filled().wait(ring.parity);
        if (!kByEngine) fence_for_async_proxy();
        sums.multiply(ring.data() + own_row * kRowBytes, ring.data() + kRows * kRowBytes);
        sums.template wait<1>();
        if (step > 0) in_use.arrive_as_warp<kCluster>();
        in_use = ring.emptied();
      }
      if (!kTogether) ring.turn(consumer ^ 1).arrive_as_warp();
      sums.template wait<0>();
      in_use.arrive_as_warp<kCluster>();
      if (!kTogether) ring.skip(steps);
      finisher.finish(args, sums.sum);
    }
  }
}
