#pragma once

// Non-maximum suppression of one list of boxes by one block.

#include "lines.cuh"

// Rounded after each operation, so that a tie with the threshold falls as it does on the CPU.
TK_INLINE float exact_product(float a, float b) { return __fmul_rn(a, b); }
TK_INLINE double exact_product(double a, double b) { return __dmul_rn(a, b); }

template <class T>
struct Box {
  T left, top, right, bottom;
  long long group;

  TK_INLINE T area() const { return exact_product(right - left, bottom - top); }

  TK_INLINE bool suppresses(const Box& other, double threshold) const {
    if (group != other.group) return false;
    const T width = fmax(T(0), fmin(right, other.right) - fmax(left, other.left));
    const T height = fmax(T(0), fmin(bottom, other.bottom) - fmax(top, other.top));
    const T shared = exact_product(width, height);
    return shared / (area() + other.area() - shared) > threshold;
  }
};

/// The first warp settles 32 boxes among themselves. Then all threads hold those that it kept
/// against the later ones. `corner` is the stride between a box's coordinates.
template <class T, class Stored>
TK_INLINE void suppress(Line<Stored> boxes, Index corner, Line<long long> groups, double threshold,
                        Line<bool> kept, Index count) {
  constexpr unsigned kWarp = 0xffffffff;
  __shared__ Box<T> leaders[32];
  __shared__ unsigned leading;
  const auto box_at = [&](Index place) {
    const Stored* box = &boxes[place];
    return Box<T>{widen(box[0]), widen(box[corner]), widen(box[2 * corner]), widen(box[3 * corner]),
                  groups[place]};
  };

  for (Index place = threadIdx.x; place < count; place += blockDim.x) {
    kept[place] = groups[place] >= 0;
  }
  for (Index first = 0; first < count; first += 32) {
    __syncthreads();
    if (threadIdx.x < 32) {
      const int lane = threadIdx.x;
      const Index place = first + lane;
      bool alive = place < count && kept[place];
      if (alive) leaders[lane] = box_at(place);
      __syncwarp();
      for (int rival = 0; rival < 31; ++rival) {
        const bool rival_alive = __shfl_sync(kWarp, alive, rival);
        if (alive && rival_alive && rival < lane) {
          alive = !leaders[rival].suppresses(leaders[lane], threshold);
        }
      }
      if (place < count) kept[place] = alive;
      const unsigned votes = __ballot_sync(kWarp, alive);
      if (lane == 0) leading = votes;
    }
    __syncthreads();
    for (Index place = first + 32 + threadIdx.x; place < count; place += blockDim.x) {
      if (!kept[place]) continue;
      const Box<T> box = box_at(place);
      for (unsigned rest = leading; rest != 0; rest &= rest - 1) {
        if (leaders[__ffs(rest) - 1].suppresses(box, threshold)) {
          kept[place] = false;
          break;
        }
      }
    }
  }
}
