#pragma once

// A depthwise convolution over two axes. A thread makes a small tile of results, so that each input
// is loaded and converted once for all that use it. It goes down the tile's input row by row, with
// the next rows on their way, and holds only the weights and sums that those rows touch.

#include "functions.cuh"

template <class T>
struct DepthwiseProblem {
  const T* input;
  const float* weights;  ///< [y][x][channel]
  Index threads;
  Divisor channel_runs;
  Index channels;
  Index batch_stride;
  struct Axis {
    Divisor tiles;
    Index results, size, stride, pad;
  } y, x;
};

/// Whole words stay in registers. Of halves there, the compiler would split and join each pair.
template <class T>
TK_INLINE float element(const unsigned* words, int index) {
  const unsigned word = words[index * sizeof(T) / 4];
  if constexpr (kSame<T, Half>) {
    float pair[2];
    asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, "
        "high; }"
        : "=f"(pair[0]), "=f"(pair[1])
        : "r"(word));
    return pair[index % 2];
  } else if constexpr (kSame<T, signed char>) {
    return convert<float>(T(word >> index % 4 * 8));
  } else {
    return __uint_as_float(kSame<T, float>  ? word
                           : index % 2 == 0 ? word << 16
                                            : word & 0xffff0000);
  }
}

template <class Epilogue, int kHeight, int kWidth, int kStep, int kTileHeight, int kTileWidth,
          int kAhead, class Args, class T>
TK_INLINE void depthwise(const Args& args, const DepthwiseProblem<T>& p) {
  constexpr int kLanes = Epilogue::kLanes;
  constexpr int kRows = (kTileHeight - 1) * kStep + kHeight;
  constexpr int kColumns = (kTileWidth - 1) * kStep + kWidth;
  using Words = Lanes<unsigned, sizeof(T) * kLanes / 4>;

  Index image = block_number(args) * blockDim.x + threadIdx.x;
  if (image >= p.threads) return;
  const Index channel = p.channel_runs.take(image) * kLanes;
  const Index tile_x = p.x.tiles.take(image) * kTileWidth;
  const Index tile_y = p.y.tiles.take(image) * kTileHeight;
  const Index left = tile_x * kStep - p.x.pad;
  const Index top = tile_y * kStep - p.y.pad;
  const T* corner =
      p.input + image * p.batch_stride + top * p.y.stride + left * p.x.stride + channel;

  Lanes<float, kLanes> weights[kHeight][kWidth];
  const auto fetch_weights = [&](int y) {
#pragma unroll
    for (int x = 0; x < kWidth && y < kHeight; ++x) {
      weights[y][x] =
          load<Access::packed, kLanes>(p.weights + channel + (y * kWidth + x) * p.channels);
    }
  };
  Words patch[kRows][kColumns] = {};
  const auto fetch_input = [&](int y) {
#pragma unroll
    for (int x = 0; x < kColumns && y < kRows; ++x) {
      if (unsigned(top + y) < unsigned(p.y.size) && unsigned(left + x) < unsigned(p.x.size)) {
        move<Words>(&patch[y][x], corner + y * p.y.stride + x * p.x.stride);
      }
    }
  };
#pragma unroll
  for (int y = 0; y < kAhead; ++y) fetch_weights(y);
  const auto columns = Epilogue::load_columns(args, channel);
  await_predecessor();
#pragma unroll
  for (int y = 0; y < kAhead; ++y) fetch_input(y);

  float sums[kTileHeight][kTileWidth][kLanes] = {};
  const auto add_pixel = [&](int y, int x) {
#pragma unroll
    for (int i = 0; i < kTileHeight * kTileWidth; ++i) {
      const int dy = y - i / kTileWidth * kStep;
      const int dx = x - i % kTileWidth * kStep;
      if (dy < 0 || dy >= kHeight || dx < 0 || dx >= kWidth) continue;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        sums[i / kTileWidth][i % kTileWidth][lane] +=
            element<T>(patch[y][x].at, lane) * weights[dy][dx].at[lane];
      }
    }
  };
  const auto finish_row = [&](int y) {
    const Index first = (image * p.y.results + tile_y + y) * p.x.results + tile_x;
#pragma unroll
    for (int x = 0; x < kTileWidth; ++x) {
      if (tile_y + y >= p.y.results || tile_x + x >= p.x.results) continue;
      Epilogue::write(
          args, first + x, channel,
          Epilogue::apply(columns, Epilogue::load_cells(args, first + x, channel), sums[y][x]));
    }
  };
#pragma unroll
  for (int y = 0; y < kRows; ++y) {
    fetch_input(y + kAhead);
    fetch_weights(y + kAhead);
#pragma unroll
    for (int x = 0; x < kColumns; ++x) add_pixel(y, x);
    if (y + 1 >= kHeight && (y + 1 - kHeight) % kStep == 0) finish_row((y + 1 - kHeight) / kStep);
  }
}
