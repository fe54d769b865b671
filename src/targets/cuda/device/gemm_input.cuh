#pragma once

// A convolution or matmul with constant weights, seen as one matrix product. Rows are output
// positions, columns are filters, and the depth runs over taps and then channels.

#include "functions.cuh"
#include "shared_memory.cuh"
#include "warpgroup.cuh"

template <class T>
struct GemmProblem {
  const T* input;
  /// [depth tile][column][64], swizzled, so that a tile is one stretch of memory.
  const char* weights;
  int rows;
  int columns;
  int depth;
  int depth_tile_bytes;
  Divisor column_tiles;
  int split_shift;  ///< The depth is shared by 2^this blocks.
  int sums_offset;  ///< Where in shared memory the blocks' sums meet.
  Divisor result_height;
  Divisor result_width;
  Divisor channels;
  Divisor window_width;
  int batch_stride;
  struct Axis {
    int size, stride, step, dilation, pad;
  } y, x;
};

/// Fetches the tiles of the input. A thread has one chunk of the depth in each of several rows.
template <class T, int kRows, int kThreads, bool kWindowed>
struct InputTiles {
  static constexpr int kRowStep = kThreads / 8;
  static constexpr int kPasses = kRows / kRowStep;
  static constexpr int kOutside = -(1 << 30);

  const GemmProblem<T>& problem;
  int offset[kPasses];
  int top[kPasses];
  int left[kPasses];

  TK_INLINE InputTiles(const GemmProblem<T>& p, int first_row) : problem(p) {
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      Index rest = first_row + i * kRowStep + threadIdx.x / 8;
      const bool exists = rest < p.rows;
      left[i] = p.result_width.take(rest) * p.x.step - p.x.pad;
      top[i] = p.result_height.take(rest) * p.y.step - p.y.pad;
      offset[i] = rest * p.batch_stride + top[i] * p.y.stride + left[i] * p.x.stride;
      if (!exists) top[i] = kOutside;
    }
  }

  TK_INLINE static int depth_of(int tile) { return tile * kTileDepth + threadIdx.x % 8 * 8; }
  TK_INLINE static unsigned place(int pass) {
    return chunk_offset(threadIdx.x / 8, threadIdx.x % 8) + pass * kRowStep * kRowBytes;
  }

  TK_INLINE void fetch(int tile, unsigned to) const {
    const GemmProblem<T>& p = problem;
    Index tap = depth_of(tile);
    const bool exists = tap < p.depth;
    int shift = tap;
    int dy = 0;
    int dx = 0;
    if constexpr (kWindowed) {
      const int channel = p.channels.take(tap);
      dx = p.window_width.take(tap) * p.x.dilation;
      dy = tap * p.y.dilation;
      shift = dy * p.y.stride + dx * p.x.stride + channel;
    }
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      const bool inside = kWindowed ? unsigned(top[i] + dy) < unsigned(p.y.size) &&
                                          unsigned(left[i] + dx) < unsigned(p.x.size)
                                    : top[i] >= 0;
      const bool present = exists && inside;
      copy_async<kWindowed>(to + place(i), p.input + (present ? offset[i] + shift : 0), present);
    }
  }

  /// Applies the prologue in place to the chunks that this thread fetched.
  template <class Prologue, class Columns>
  TK_INLINE void transform(int tile, char* data, const Columns& columns) const {
    if (depth_of(tile) >= problem.depth) return;
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      T* chunk = reinterpret_cast<T*>(data + place(i));
      const Lanes<T, 8> lanes = load<Access::packed, 8>(chunk);
      float subject[8];
#pragma unroll
      for (int lane = 0; lane < 8; ++lane) subject[lane] = widen(lanes.at[lane]);
      store<Access::packed>(Prologue::apply(columns, {}, subject), chunk);
    }
  }
};
