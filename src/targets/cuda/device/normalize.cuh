#pragma once

// Layer norm and softmax along rows that fit in registers, so that each is read once.

#include "functions.cuh"

enum class Normalization { standard, softmax, log_softmax };

/// Gives every one of a row's threads the combination of all their values.
template <int kRowThreads, class Combine>
TK_INLINE float across_row(float value, Combine combine) {
#pragma unroll
  for (int distance = kRowThreads < 32 ? kRowThreads / 2 : 16; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
  }
  if constexpr (kRowThreads > 32) {  // The row then has the block to itself.
    __shared__ float partial[kRowThreads / 32];
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    value = partial[0];
#pragma unroll
    for (int warp = 1; warp < kRowThreads / 32; ++warp) value = combine(value, partial[warp]);
    __syncthreads();
  }
  return value;
}

/// Each of a row's threads holds `kRuns` runs of lanes, which `read(row, column)` loads.
template <Normalization kKind, class Epilogue, int kRowThreads, int kRuns, class Args, class Read>
TK_INLINE void normalize(const Args& args, Index rows, Index width, float epsilon, Read read) {
  constexpr int kLanes = Epilogue::kLanes;
  constexpr bool kStandard = kKind == Normalization::standard;
  const Index row = (block_number(args) * blockDim.x + threadIdx.x) / kRowThreads;
  if (row >= rows) return;
  const auto each_run = [&](auto visit) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const Index column = (run * kRowThreads + threadIdx.x % kRowThreads) * kLanes;
      if (column < width) visit(run, column);
    }
  };
  float x[kRuns][kLanes];
  const auto each = [&](auto visit) {
    each_run([&](int run, Index) {
#pragma unroll
      for (float& value : x[run]) visit(value);
    });
  };
  const auto add = [](float a, float b) { return a + b; };
  const auto gather = [](float a, float b) { return kStandard ? a + b : fn::max(a, b); };

  constexpr bool kLoadEarly = kRuns == 1;
  typename Epilogue::Columns columns;
  if (kLoadEarly)
    each_run([&](int, Index column) { columns = Epilogue::load_columns(args, column); });
  await_predecessor();
  each_run([&](int run, Index column) {
    const auto lanes = read(row, column);
#pragma unroll
    for (int i = 0; i < kLanes; ++i) x[run][i] = widen(lanes.at[i]);
  });

  float centre = kStandard ? 0 : __uint_as_float(0xff800000);
  each([&](float value) { centre = gather(centre, value); });
  centre = across_row<kRowThreads>(centre, gather) / (kStandard ? width : 1);
  float total = 0;
  each([&](float& value) {
    value -= centre;
    const float term = kStandard ? value * value : expf(value);
    if (kKind == Normalization::softmax) value = term;
    total += term;
  });
  total = across_row<kRowThreads>(total, add);
  const float scale = kStandard ? rsqrtf(total / width + epsilon) : 1 / total;
  each([&](float& value) {
    value = kKind == Normalization::log_softmax ? value - logf(total) : value * scale;
  });

  each_run([&](int run, Index column) {
    if (!kLoadEarly) columns = Epilogue::load_columns(args, column);
    Epilogue::write(args, row, column,
                    Epilogue::apply(columns, Epilogue::load_cells(args, row, column), x[run]));
  });
}
