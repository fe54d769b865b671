#pragma once

// Include before Highway, in loops that keep arrays of vectors in registers. Those need a vector
// length that is known when they are compiled, and fused multiply-adds to be worth having.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)

#define TK_UNROLL _Pragma("GCC unroll 32")
