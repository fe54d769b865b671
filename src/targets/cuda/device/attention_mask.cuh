#pragma once

#include "attention_products.cuh"

/// What a thread needs of the mask for a tile of keys: for two queries, two keys of every eight.
template <class Mask, Access kAccess>
class MaskTile {
 public:
  /// `first` is the thread's first key. What lies beyond `count` is unspecified.
  TK_INLINE void read(const Mask* const (&rows)[2], Index stride, Index first, Index count) {
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) {
      const Index key = first + i / 2 * 8;
      const Mask* pair = rows[i % 2] + key * stride;
      if constexpr (kIsDense) {
        // No branch, so that all the loads are under way together.
        const unsigned low = key < count ? bits_of(pair[0]) : 0;
        const unsigned high = key + 1 < count ? bits_of(pair[stride]) : 0;
        words_[i / kPairsInWord] |= (low | high << kWidth) << i % kPairsInWord * 2 * kWidth;
      } else {
        if (key >= count) break;
        pairs_[i] = load<kAccess, 2>(pair, stride, count - key);
      }
    }
    // Or the compiler would undo the packing.
#pragma unroll
    for (int i = 0; kIsDense && i < kWords; ++i) asm volatile("" : "+r"(words_[i]));
  }

  /// For score `i` of the block of keys `j`.
  TK_INLINE Mask at(int j, int i) const {
    const int pair = 2 * j + i / 2;
    if constexpr (kIsDense) {
      const unsigned bits =
          words_[pair / kPairsInWord] >> (pair % kPairsInWord * 2 + i % 2) * kWidth;
      if constexpr (kSame<Mask, bool>) {
        return bits & 1;
      } else {
        return {static_cast<unsigned short>(bits)};
      }
    } else {
      return pairs_[pair].at[i % 2];
    }
  }

 private:
  /// Small elements that are read one by one would take a register each, and there are too few.
  static constexpr bool kIsDense = kAccess != Access::packed && sizeof(Mask) <= 2;
  static constexpr int kWidth = kSame<Mask, bool> ? 1 : 16;
  static constexpr int kPairsInWord = 16 / kWidth;
  static constexpr int kWords = kKeys / 4 / kPairsInWord;

  TK_INLINE static unsigned bits_of(bool element) { return element; }
  TK_INLINE static unsigned bits_of(auto half) { return half.bits; }

  unsigned words_[kWords] = {};
  Lanes<Mask, 2> pairs_[kKeys / 4];
};
