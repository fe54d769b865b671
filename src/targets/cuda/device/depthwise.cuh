#pragma once

// A depthwise convolution over two axes. A thread keeps its channels' weights in registers and
// makes a small tile of results, so that each input is loaded and converted once for all that use
// it.

#include "functions.cuh"

template <class T>
struct DepthwiseProblem {
  const T* input;
  const float* weights;  ///< [y][x][channel]
  Index threads;
  Divisor channel_runs;
  Index batch_stride;
  struct Axis {
    Divisor tiles;
    Index results, size, stride, pad;
  } y, x;
};

template <class Epilogue, int kHeight, int kWidth, int kStep, int kTileHeight, int kTileWidth,
          class Args, class T>
TK_INLINE void depthwise(const Args& args, const DepthwiseProblem<T>& p) {
  constexpr int kLanes = Epilogue::kLanes;
  Index image = block_number(args) * blockDim.x + threadIdx.x;
  if (image >= p.threads) return;
  const Index channel = p.channel_runs.take(image) * kLanes;
  const Index tile_x = p.x.tiles.take(image) * kTileWidth;
  const Index tile_y = p.y.tiles.take(image) * kTileHeight;
  const Index left = tile_x * kStep - p.x.pad;
  const Index top = tile_y * kStep - p.y.pad;
  const T* corner =
      p.input + image * p.batch_stride + top * p.y.stride + left * p.x.stride + channel;

  Lanes<float, kLanes> weights[kHeight * kWidth];
#pragma unroll
  for (int tap = 0; tap < kHeight * kWidth; ++tap) {
    weights[tap] =
        load<Access::packed, kLanes>(p.weights + tap * p.channel_runs.value * kLanes + channel);
  }
  const auto columns = Epilogue::load_columns(args, channel);
  await_predecessor();

  // All loads come first, so that they are in flight together.
  constexpr int kRows = (kTileHeight - 1) * kStep + kHeight;
  constexpr int kColumns = (kTileWidth - 1) * kStep + kWidth;
  using Pixel = Lanes<T, kLanes>;
  using Words = Lanes<unsigned, sizeof(Pixel) / 4>;
  Words patch[kRows * kColumns] = {};
#pragma unroll
  for (int i = 0; i < kRows * kColumns; ++i) {
    const int y = i / kColumns;
    const int x = i % kColumns;
    if (unsigned(top + y) < unsigned(p.y.size) && unsigned(left + x) < unsigned(p.x.size)) {
      move<Words>(&patch[i], corner + y * p.y.stride + x * p.x.stride);
    }
  }

  float sums[kTileHeight * kTileWidth][kLanes] = {};
#pragma unroll
  for (int i = 0; i < kRows * kColumns; ++i) {
    Pixel pixel;
    move<Words>(&pixel, &patch[i]);
#pragma unroll
    for (int result = 0; result < kTileHeight * kTileWidth; ++result) {
      const int y = i / kColumns - result / kTileWidth * kStep;
      const int x = i % kColumns - result % kTileWidth * kStep;
      if (y < 0 || y >= kHeight || x < 0 || x >= kWidth) continue;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        sums[result][lane] +=
            convert<float>(widen(pixel.at[lane])) * weights[y * kWidth + x].at[lane];
      }
    }
  }

#pragma unroll
  for (int result = 0; result < kTileHeight * kTileWidth; ++result) {
    const Index y = tile_y + result / kTileWidth;
    const Index x = tile_x + result % kTileWidth;
    if (y >= p.y.results || x >= p.x.results) continue;
    const Index row = (image * p.y.results + y) * p.x.results + x;
    Epilogue::write(
        args, row, channel,
        Epilogue::apply(columns, Epilogue::load_cells(args, row, channel), sums[result]));
  }
}
