#pragma once

// Asynchronous copies into shared memory, and clusters of blocks that write each other's.
// Addresses are 32-bit offsets in shared memory.

#include "base.cuh"

/// Starts to copy 16 bytes, or zeros if not `present`. `kReused` keeps them in the L1 cache too.
template <bool kReused>
TK_INLINE void copy_async(unsigned to, const void* from, bool present = true) {
#if __CUDA_ARCH__ >= 800
  const int bytes = present ? 16 : 0;
  if constexpr (kReused) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes));
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes));
  }
#else
  *static_cast<uint4*>(__cvta_shared_to_generic(to)) =
      present ? *static_cast<const uint4*>(from) : uint4{};
#endif
}

/// Ends a group of copies.
TK_INLINE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all of this thread's groups but the latest `kPending`.
template <int kPending>
TK_INLINE void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

#if __CUDA_ARCH__ >= 900
TK_INLINE void cluster_announce() { asm volatile("barrier.cluster.arrive.relaxed;"); }
TK_INLINE void cluster_release() { asm volatile("barrier.cluster.arrive.release;" ::: "memory"); }
TK_INLINE void cluster_wait() { asm volatile("barrier.cluster.wait.acquire;" ::: "memory"); }

TK_INLINE void store_in_block(int block, unsigned address, float x, float y) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
  asm volatile("st.shared::cluster.v2.f32 [%0], {%1, %2};" ::"r"(address), "f"(x), "f"(y)
               : "memory");
}
#else
// There are no clusters, so the host never asks for more than one block.
TK_INLINE void cluster_announce() {}
TK_INLINE void cluster_release() {}
TK_INLINE void cluster_wait() {}
TK_INLINE void store_in_block(int, unsigned, float, float) { __trap(); }
#endif
