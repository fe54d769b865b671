#pragma once

// Subjects for map.cuh that depend on places: gathered elements, and counting.

#include "index_fault.cuh"
#include "map.cuh"

/// The place that an index stands for. If there is none it gives -1, and tells `fault`, which is
/// null while kernels are timed on arbitrary data.
template <bool kWraps>
TK_INLINE Index place_of(long long index, Index size, IndexFault* fault) {
  const long long place = kWraps && index < 0 ? index + size : index;
  if (place >= 0 && place < size) return static_cast<Index>(place);
  if (fault != nullptr) {
    const IndexFault report{index, size + 1LL};
    move<IndexFault>(fault, &report);
  }
  return -1;
}

struct IndexedAxis {
  const long long* indices;  ///< That of the first lane.
  Index lane_stride;         ///< Of the indices.
  Index size;
  Index stride;
};

/// What a lane's indices add to its offset in the source, or -1.
template <bool kWraps, int kAxes>
TK_INLINE Index indexed_offset(const IndexedAxis (&axes)[kAxes], int lane, IndexFault* fault) {
  Index offset = 0;
  bool found = true;
#pragma unroll
  for (int i = 0; i < kAxes; ++i) {
    const long long index = axes[i].indices[lane * axes[i].lane_stride];
    const Index place = place_of<kWraps>(index, axes[i].size, fault);
    found = found && place >= 0;
    offset += place * axes[i].stride;
  }
  return found ? offset : -1;
}

/// For lanes that share their indices. Those that are out of range leave `result` as it is.
template <bool kWraps, Access kAccess, class T, class Result, int kLanes, int kAxes>
TK_INLINE void gather_together(const T* source, Index lane_stride, const IndexedAxis (&axes)[kAxes],
                               IndexFault* fault, Result (&result)[kLanes]) {
  const Index offset = indexed_offset<kWraps>(axes, 0, fault);
  if (offset < 0) return;
  const Lanes<T, kLanes> lanes = load<kAccess, kLanes>(source + offset, lane_stride);
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = widen(lanes.at[lane]);
}

template <bool kWraps, class T, class Result, int kLanes, int kAxes>
TK_INLINE void gather_apart(const T* source, Index lane_stride, const IndexedAxis (&axes)[kAxes],
                            IndexFault* fault, Result (&result)[kLanes]) {
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    const Index offset = indexed_offset<kWraps>(axes, lane, fault);
    if (offset >= 0) result[lane] = widen(source[offset + lane * lane_stride]);
  }
}

struct Counting {
  long long first;
  const long long* step;

  template <int kLanes>
  TK_INLINE void operator()(Index, Index column, long long (&result)[kLanes]) const {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) result[lane] = first + (column + lane) * *step;
  }
};
