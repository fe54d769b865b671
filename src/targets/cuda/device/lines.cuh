#pragma once

// Scans and sorts, which work on each line of elements along one axis by itself.

#include "functions.cuh"

template <class T>
struct Line {
  T* start;
  Index stride;

  TK_INLINE T& operator[](Index place) const { return start[place * stride]; }
};

/// `kWorkers` neighbouring threads share a line. Each adds up its own stretch, and then goes over
/// it again from the total of the stretches before. All threads of the block must call this.
template <bool kMultiplies, class Total, int kWorkers, int kThreads, class From, class To>
TK_INLINE void scan(Line<From> from, Line<To> to, Index length) {
  const auto combine = [](Total a, Total b) { return kMultiplies ? fn::mul(a, b) : fn::add(a, b); };
  const int worker = threadIdx.x % kWorkers;
  const Index share = (length + kWorkers - 1) / kWorkers;
  const Index begin = worker * share;
  const Index end = begin + share < length ? begin + share : length;
  Total total = kMultiplies ? 1 : 0;
  if constexpr (kWorkers > 1) {
    __shared__ Total totals[kThreads];
    Total own = total;
    for (Index i = begin; i < end; ++i) own = combine(own, widen(from[i]));
    totals[threadIdx.x] = own;
    __syncthreads();
    for (int i = 0; i < worker; ++i) total = combine(total, totals[threadIdx.x - worker + i]);
  }
  for (Index i = begin; i < end; ++i) {
    total = combine(total, widen(from[i]));
    to[i] = static_cast<To>(total);
  }
}

/// Whether the key at place `a` is sorted before that at `b`. No two places tie.
template <bool kDescending, class T>
TK_INLINE bool precedes(Line<T> keys, Index a, Index b) {
  const auto x = widen(keys[kDescending ? b : a]);
  const auto y = widen(keys[kDescending ? a : b]);
  if (x == y || (x != x && y != y)) return a < b;
  return x < y || y != y;
}

/// Sorts runs of `width` places: each element counts those that precede it.
template <bool kDescending, class T>
TK_INLINE void sort_runs(Line<T> keys, Line<long long> to, Index place, Index length, Index width) {
  const Index begin = place & -width;
  const Index end = width < length - begin ? begin + width : length;
  Index rank = begin;
  for (Index other = begin; other < end; ++other) rank += precedes<kDescending>(keys, other, place);
  to[rank] = place;
}

/// Merges pairs of sorted runs of `width` places: each element searches the other run.
template <bool kDescending, class T>
TK_INLINE void merge_runs(Line<T> keys, Line<long long> from, Line<long long> to, Index place,
                          Index length, Index width) {
  const Index own = from[place];
  const Index other_run = (place & -width) ^ width;
  Index low = other_run;
  Index high = width < length - other_run ? other_run + width : length;
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    if (precedes<kDescending>(keys, static_cast<Index>(from[middle]), own)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  to[(place & ~width) + (low - other_run)] = own;
}

/// Sorts booleans: the places of those that equal `kFirst`, then those of the rest. One block of
/// whole warps does a line.
template <bool kFirst, int kThreads>
TK_INLINE void partition(Line<bool> keys, Line<long long> to, Index length) {
  __shared__ int by_warp[kThreads / 32];
  Index leading = 0;
  for (Index first = 0; first < length; first += kThreads) {
    const Index place = first + threadIdx.x;
    leading += __syncthreads_count(place < length && keys[place] == kFirst);
  }
  Index seen = 0;
  for (Index first = 0; first < length; first += kThreads) {
    const Index place = first + threadIdx.x;
    const bool leads = place < length && keys[place] == kFirst;
    const unsigned votes = __ballot_sync(0xffffffff, leads);
    if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = __popc(votes);
    __syncthreads();
    Index before = seen + __popc(votes & ((1u << threadIdx.x % 32) - 1));
    for (int warp = 0; warp < threadIdx.x / 32; ++warp) before += by_warp[warp];
    if (place < length) to[leads ? before : leading + place - before] = place;
    seen += __syncthreads_count(leads);
  }
}
