#pragma once

// A convolution or matmul with constant weights, on tensor cores, with any prologue and epilogue.
//
// A block multiplies one tile of rows by one of columns. When there are too few tiles to fill the
// GPU, a cluster of blocks shares each tile's depth and adds up through shared memory.

#include "gemm_input.cuh"

struct NoPrologue {
  TK_INLINE static int load_columns(const auto&, Index) { return 0; }
};

/// Takes a tile's sums through shared memory, so that each thread finishes 8 adjacent columns.
/// In a cluster each block finishes an equal share of the rows.
template <class Epilogue, int kRows, int kColumns, int kThreads>
struct OutputTile {
  static constexpr int kPitch = kColumns + 8;  // In floats; the padding avoids bank conflicts.
  static constexpr int kRowStep = kThreads / (kColumns / 8);
  static constexpr int kPasses = (kRows + kRowStep - 1) / kRowStep;

  int split_shift;
  int first_row;  ///< Of this block's share.
  int row_count;
  int column;
  typename Epilogue::Columns columns;
  typename Epilogue::Cells cells[kPasses];

  template <class T>
  TK_INLINE OutputTile(const auto& args, const GemmProblem<T>& p, int tile_row, int tile_column)
      : split_shift(p.split_shift),
        first_row(tile_row + blockIdx.z * share()),
        column(tile_column + threadIdx.x % (kColumns / 8) * 8) {
    row_count = column < p.columns ? min(share(), p.rows - first_row) : 0;
    columns = Epilogue::load_columns(args, column < p.columns ? column : 0);
  }

  TK_INLINE int share() const { return kRows >> split_shift; }
  TK_INLINE static int row_of(int pass) { return pass * kRowStep + threadIdx.x / (kColumns / 8); }

  TK_INLINE void load_cells(const auto& args) {
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      if (row_of(i) < row_count)
        cells[i] = Epilogue::load_cells(args, first_row + row_of(i), column);
    }
  }

  template <class Product>
  TK_INLINE void collect(const Product& product, float* sums) const {
    const auto for_each_pair = [&](auto put) {
      const int lane = threadIdx.x % 32;
#pragma unroll
      for (int i = 0; i < 2 * Product::kBlockRows; ++i) {
#pragma unroll
        for (int j = 0; j < Product::kBlockColumns; ++j) {
          const auto* pair = &product.sum[i / 2][j][i % 2 * 2];
          put(Product::first_row() + i * 8 + lane / 4,
              Product::first_column() + j * 8 + lane % 4 * 2, pair[0], pair[1]);
        }
      }
    };
    if (split_shift == 0) {
      __syncthreads();  // The sums take the place of the tiles.
      for_each_pair([&](int row, int at, float x, float y) {
        *reinterpret_cast<float2*>(sums + row * kPitch + at) = {x, y};
      });
      __syncthreads();
      return;
    }
    cluster_wait();  // Every block of the cluster has started.
    const unsigned address = __cvta_generic_to_shared(sums);
    for_each_pair([&](int row, int at, float x, float y) {
      const int slot = blockIdx.z * share() + (row & (share() - 1));
      store_in_block((row << split_shift) / kRows, address + (slot * kPitch + at) * 4, x, y);
    });
    cluster_release();
    cluster_wait();
  }

  TK_INLINE void finish(const auto& args, const float* sums) const {
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      if (row_of(i) >= row_count) break;
      const float* mine = sums + row_of(i) * kPitch + threadIdx.x % (kColumns / 8) * 8;
      Lanes<float, 8> total = load<Access::packed, 8>(mine);
#pragma unroll 1
      for (int block = 1; block < 1 << split_shift; ++block) {
        const auto part = load<Access::packed, 8>(mine + block * share() * kPitch);
#pragma unroll
        for (int lane = 0; lane < 8; ++lane) total.at[lane] += part.at[lane];
      }
      Epilogue::write(args, first_row + row_of(i), column,
                      Epilogue::apply(columns, cells[i], total.at));
    }
  }
};

/// `kStages` tiles of depth are in shared memory at once, of which `kPending` may still be read by
/// a product that is running.
template <class Product, int kRows, int kColumns, int kStages, int kPending, bool kWindowed,
          class Prologue, class Epilogue, class T>
TK_INLINE void implicit_gemm(const auto& args, const GemmProblem<T>& p) {
  constexpr int kThreads = Product::kThreads;
  constexpr int kStageBytes = (kRows + kColumns) * kRowBytes;
  constexpr int kAhead = kStages - 1 - kPending;
  extern __shared__ __align__(1024) char shared[];
  const unsigned stages = __cvta_generic_to_shared(shared);
  if (p.split_shift > 0) cluster_announce();

  Index row_tile = block_number(args);
  const int tile_column = p.column_tiles.take(row_tile) * kColumns;
  const int all_tiles = (p.depth + kTileDepth - 1) / kTileDepth;
  const int first = all_tiles * blockIdx.z >> p.split_shift;
  const int count = (all_tiles * (blockIdx.z + 1) >> p.split_shift) - first;

  const char* weights = p.weights + tile_column * kRowBytes + threadIdx.x * 16;
  const auto fetch_weights = [&](int i, int stage) {
    const char* from = weights + static_cast<long long>(first + i) * p.depth_tile_bytes;
    const unsigned to = stages + stage * kStageBytes + kRows * kRowBytes + threadIdx.x * 16;
#pragma unroll
    for (int at = 0; at < kColumns * kRowBytes; at += kThreads * 16)
      copy_async<false>(to + at, from + at);
  };
  const auto load_prologue = [&](int i) {
    return Prologue::load_columns(args,
                                  min((first + i) * kTileDepth + threadIdx.x % 8 * 8, p.depth - 8));
  };

  // All that needs only constants overlaps with the previous kernel.
#pragma unroll 1
  for (int i = 0; i < min(kAhead, count); ++i) fetch_weights(i, i);
  const InputTiles<T, kRows, kThreads, kWindowed> input(p, row_tile * kRows);
  OutputTile<Epilogue, kRows, kColumns, kThreads> output(args, p, row_tile * kRows, tile_column);
  auto prologue = load_prologue(0);
  await_predecessor();

#pragma unroll 1
  for (int i = 0; i < kAhead; ++i) {
    if (i < count) input.fetch(first + i, stages + i * kStageBytes);
    commit_copies();
  }
  constexpr bool kCellsFitInRegisters = decltype(output)::kPasses <= 4;
  if (kCellsFitInRegisters) output.load_cells(args);

  Product product;
  int reading = 0;
  int filling = kAhead;
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    await_copies<kAhead - 1>();
    if constexpr (!kSame<Prologue, NoPrologue>) {
      input.template transform<Prologue>(first + i, shared + reading * kStageBytes, prologue);
      prologue = load_prologue(i + 1);
    }
    product.template wait<kPending>();
    Product::publish_tiles();
    const unsigned tile = stages + reading * kStageBytes;
    product.multiply(tile, tile + kRows * kRowBytes);
    if (i + kAhead < count) {
      input.fetch(first + i + kAhead, stages + filling * kStageBytes);
      fetch_weights(i + kAhead, filling);
    }
    commit_copies();
    reading = reading + 1 == kStages ? 0 : reading + 1;
    filling = filling + 1 == kStages ? 0 : filling + 1;
  }
  if (!kCellsFitInRegisters) output.load_cells(args);
  product.template wait<0>();

  float* sums = reinterpret_cast<float*>(shared + p.sums_offset);
  output.collect(product, sums);
  output.finish(args, sums);
}
