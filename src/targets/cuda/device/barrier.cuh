#pragma once

// Hopper's barriers in shared memory, and the copy engine whose work they count.

#include "base.cuh"

/// Its phases alternate between parity 0 and 1.
struct Barrier {
  unsigned address;

  TK_INLINE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }
  TK_INLINE void wait(int parity) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
  /// Once for the warp, at this barrier in each of the cluster's first `kBlocks` blocks.
  template <int kBlocks = 1>
  TK_INLINE void arrive_as_warp() const {
    if (threadIdx.x % 32 >= kBlocks) return;
    if constexpr (kBlocks == 1) {
      asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
    } else {
      unsigned remote;
      asm("mapa.shared::cluster.u32 %0, %1, %2;"
          : "=r"(remote)
          : "r"(address), "r"(threadIdx.x % 32));
      asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(remote) : "memory");
    }
  }
  /// Arrives once this thread's copy_async calls so far have finished.
  TK_INLINE void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }
  /// Arrives, and holds the phase until the copy engine has delivered that many bytes.
  TK_INLINE void arrive_and_expect(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
};

/// To the same place, and counted by the same barrier, in each of the cluster's first `kBlocks`.
template <int kBlocks>
TK_INLINE void copy_in_bulk(unsigned to, const void* from, int bytes, Barrier done) {
#define TK_BULK "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
  if constexpr (kBlocks == 1) {
    asm volatile(TK_BULK " [%0], [%1], %2, [%3];" ::"r"(to), "l"(from), "r"(bytes),
                 "r"(done.address)
                 : "memory");
  } else {
    asm volatile(TK_BULK ".multicast::cluster [%0], [%1], %2, [%3], %4;" ::"r"(to), "l"(from),
                 "r"(bytes), "r"(done.address), "h"(short((1 << kBlocks) - 1))
                 : "memory");
  }
#undef TK_BULK
}

TK_INLINE void prefetch_in_bulk(const void* from, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

TK_INLINE void prefetch(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

/// A box of a matrix.
TK_INLINE void copy_box(unsigned to, const TensorMap& map, int column, int row, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4}], [%2];" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(column), "r"(row)
      : "memory");
}

/// One tap of consecutive windows, the first of which has its corner at `x`, `y` in `image`.
TK_INLINE void copy_taps(unsigned to, const TensorMap& map, int channel, int x, int y, int image,
                         short dx, short dy, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(dx), "h"(dy)
      : "memory");
}

/// A place in a ring of stages, which are followed in shared memory by their barriers.
template <int kStages, int kStageBytes>
struct Ring {
  unsigned start;
  int stage = 0;
  int parity = 0;

  TK_INLINE unsigned data() const { return start + stage * kStageBytes; }
  TK_INLINE Barrier barrier(int index) const { return {start + kStages * kStageBytes + 8 * index}; }
  TK_INLINE Barrier filled() const { return barrier(stage); }
  TK_INLINE Barrier emptied() const { return barrier(kStages + stage); }
  TK_INLINE Barrier turn(int consumer) const { return barrier(2 * kStages + consumer); }
  TK_INLINE void advance() {
    if (++stage == kStages) stage = 0, parity ^= 1;
  }
  TK_INLINE void skip(int count) {
    parity ^= (stage + count) / kStages & 1;
    stage = (stage + count) % kStages;
  }
};
