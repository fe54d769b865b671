#pragma once

#include "functions.cuh"

/// A block makes `kOutputs` runs of lanes of the output, with `kWorkers` threads sharing each.
/// `kWorkersAdjacent` gives neighbouring threads neighbouring terms rather than neighbouring
/// outputs. `read(row, column, term)` loads; `finish` turns a total into the epilogue's subject.
///
/// The terms are dealt to `parts` blocks, whose totals go to consecutive sets of `rows` rows.
template <class Epilogue, int kOutputs, int kWorkers, bool kWorkersAdjacent, class Args, class T,
          class Read, class Combine, class Finish>
TK_INLINE void reduce(const Args& args, Index rows, Divisor per_row, Index terms, Divisor parts,
                      T neutral, Read read, Combine combine, Finish finish) {
  constexpr int kLanes = Epilogue::kLanes;
  constexpr int kWorkerPitch = kWorkersAdjacent ? 1 : kOutputs;
  __shared__ T partial[kLanes][kOutputs * kWorkers];
  const int thread = threadIdx.x;
  const int worker = kWorkersAdjacent ? thread % kWorkers : thread / kOutputs;
  Index block = block_number(args);
  const Index part = parts.take(block);
  Index row = block * kOutputs + (kWorkersAdjacent ? thread / kWorkers : thread % kOutputs);
  const Index column = per_row.take(row) * kLanes;
  const bool active = row < rows;

  T total[kLanes];
#pragma unroll
  for (T& lane : total) lane = neutral;
  await_predecessor();

  // Summing in batches keeps the rounding error of a long sum small.
  const Index step = kWorkers * parts.value;
  for (Index first = part * kWorkers + worker; active && first < terms; first += 256 * step) {
    T batch[kLanes];
#pragma unroll
    for (T& lane : batch) lane = neutral;
    const Index end = fn::min<Index>(terms, first + 256 * step);
#pragma unroll 4
    for (Index term = first; term < end; term += step) {
      const auto lanes = read(row, column, term);
#pragma unroll
      for (int i = 0; i < kLanes; ++i) batch[i] = combine(batch[i], T(widen(lanes.at[i])));
    }
#pragma unroll
    for (int i = 0; i < kLanes; ++i) total[i] = combine(total[i], batch[i]);
  }

#pragma unroll
  for (int half = kWorkers / 2; half > 0; half /= 2) {
    const bool gives = worker >= half && worker < 2 * half;
#pragma unroll
    for (int i = 0; i < kLanes && gives; ++i) partial[i][thread] = total[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kLanes && worker < half; ++i) {
      total[i] = combine(total[i], partial[i][thread + half * kWorkerPitch]);
    }
  }

  if (!active || worker != 0) return;
#pragma unroll
  for (T& lane : total) lane = finish(lane);
  row += part * rows;
  Epilogue::write(args, row, column,
                  Epilogue::apply(Epilogue::load_columns(args, column),
                                  Epilogue::load_cells(args, row, column), total));
}
