#pragma once

// Kernels in which each thread makes one run of lanes of the output by itself. The output is seen
// as rows and columns; a generated `Epilogue` knows how those lie in memory.

#include "functions.cuh"

/// `compute(row, column, subject)` fills in the elements that the epilogue is applied to.
template <class Epilogue, class Args, class Compute>
TK_INLINE void map(const Args& args, Index threads, Divisor per_row, Compute compute) {
  Index row = block_number(args) * blockDim.x + threadIdx.x;
  if (row >= threads) return;
  const Index column = per_row.take(row) * Epilogue::kLanes;
  const auto columns = Epilogue::load_columns(args, column);
  await_predecessor();
  const auto cells = Epilogue::load_cells(args, row, column);
  typename Epilogue::Subject subject[Epilogue::kLanes] = {};
  compute(row, column, subject);
  Epilogue::write(args, row, column, Epilogue::apply(columns, cells, subject));
}

struct NoSubject {
  template <class T>
  TK_INLINE void operator()(Index, Index, T&) const {}
};

struct PaddedAxis {
  Divisor results;
  Index before;
  Index size;
  Index stride;
};

/// The axes are in the order of the rows, and the last is that of the columns.
template <class T, class Fill, int kRank>
struct Padding {
  const T* input;
  Fill fill;
  PaddedAxis axes[kRank];

  template <int kLanes>
  TK_INLINE void operator()(Index row, Index column, Fill (&result)[kLanes]) const {
    Index offset = 0;
    bool inside = true;
#pragma unroll
    for (int i = kRank - 2; i >= 0; --i) {
      const Index at = axes[i].results.take(row) - axes[i].before;
      inside = inside && at >= 0 && at < axes[i].size;
      offset += at * axes[i].stride;
    }
    const PaddedAxis& last = axes[kRank - 1];
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      const Index at = column + lane - last.before;
      const bool present = inside && at >= 0 && at < last.size;
      result[lane] = present ? widen(input[offset + at * last.stride]) : fill;
    }
  }
};

/// A matmul of any type and strides, for where no faster kernel applies.
template <class A, class B>
struct DirectProduct {
  const A* left;
  const B* right;
  Divisor rows;
  Index depth;
  Index left_strides[3];  ///< Batch, row, column.
  Index right_strides[3];

  template <class T, int kLanes>
  TK_INLINE void operator()(Index batch, Index column, T (&sum)[kLanes]) const {
    const Index row = rows.take(batch);
    const A* a = left + batch * left_strides[0] + row * left_strides[1];
    const B* b = right + batch * right_strides[0] + column * right_strides[2];
    for (Index k = 0; k < depth; ++k) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const T weight = widen(b[k * right_strides[1] + lane * right_strides[2]]);
        sum[lane] = fn::add(sum[lane], fn::mul<T>(widen(a[k * left_strides[2]]), weight));
      }
    }
  }
};
