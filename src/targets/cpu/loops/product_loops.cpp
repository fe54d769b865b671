#include "targets/cpu/loops/product_loops.h"

#include <utility>

#include "targets/cpu/loops/fixed_targets.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/loops/product_loops.cpp"
#include <hwy/foreach_target.h>

#include "targets/cpu/loops/registers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorkiln::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = TK_HAS_AVX512 || HWY_ARCH_ARM_A64 ? 4 : 2;

/// With a row of the panel and one element of the left matrix, the sums fill the registers. A
/// narrow strip is taller, so that it has sums enough not to wait for them.
constexpr int strip_rows(std::int64_t vectors) { return vectors < kPanelVectors ? 8 : 6; }
constexpr int kMostRows = strip_rows(1);
constexpr std::int64_t kCacheLine = 64;

/// What a strip fetches for later, `step` bytes for each word of depth.
struct Lookahead {
  const char* at;
  std::int64_t step;
};

template <bool kPairs>
HWY_INLINE Vector add_product(Vector a, Vector b, Vector sum) {
#if TK_HAS_AVX512
  if constexpr (kPairs) return add_pair_products(a, b, sum);
#endif
  return hn::MulAdd(a, b, sum);
}

template <bool kWrites>
HWY_INLINE void prefetch_rows(Rows rows, int count, int vectors) {
  for (int r = 0; rows.data != nullptr && r < count; ++r) {
    TK_UNROLL for (std::int64_t c = 0; c < vectors * kLanes; c += kCacheLine / 4) {
      kWrites ? prefetch_to_write(rows[r] + c) : __builtin_prefetch(rows[r] + c);
    }
  }
}

template <bool kPairs, int kRows, int kVectors>
void multiply_strip(const Block& block, std::int64_t row, Lookahead ahead) {
  prefetch_rows<true>(block.out.from(row, 0).read_only(), kRows, kVectors);
  prefetch_rows<false>(block.finish.addend.from(row, 0), kRows, kVectors);
  Registers<Vectors<kVectors>, kRows> sums;
  TK_UNROLL for (int r = 0; r < kRows; ++r) {
    TK_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = splat(0);
  }
  const Rows left = block.left.from(row, 0);
  const Rows panel = block.panel;
  const std::int64_t depth = block.depth;
  std::int64_t k = 0;
  do {
    __builtin_prefetch(ahead.at + k * ahead.step, 0, 2);
    Vectors<kVectors> weights;
    TK_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(panel[k] + v * kLanes);
    TK_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vector element = splat(left[r][k]);
      TK_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = add_product<kPairs>(element, weights[v], sums[r][v]);
      }
    }
  } while (++k < depth);

  // What follows is read only now, so that it takes no registers from the loop.
  asm volatile("" ::: "memory");
  const OutRows out = block.out.from(row, 0);
  const Finish finish = block.finish.from(row, 0);
  const SomeLanes last(block.extent.columns - (kVectors - 1) * kLanes);
  const std::array addends{block.adds ? out.read_only() : Rows{}, Rows{finish.bias}, finish.addend};
  _Pragma("GCC unroll 1") for (const Rows& addend : addends) {
    if (addend.data == nullptr) continue;
    TK_UNROLL for (int r = 0; r < kRows; ++r) {
      TK_UNROLL for (int v = 0; v < kVectors; ++v) {
        const float* from = addend[r] + v * kLanes;
        sums[r][v] = hn::Add(sums[r][v], v + 1 < kVectors ? load(from) : last.load(from));
      }
    }
  }
  TK_UNROLL for (int r = 0; r < kRows; ++r) {
    TK_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vector result = clamp(sums[r][v], splat(finish.low), splat(finish.high));
      v + 1 < kVectors ? store(result, out[r] + v * kLanes)
                       : last.store(result, out[r] + v * kLanes);
    }
  }
}

template <bool kPairs, int... kShape>
constexpr auto all_strips(std::integer_sequence<int, kShape...>) {
  return std::array{multiply_strip<kPairs, kShape % kMostRows + 1, kShape / kMostRows + 1>...};
}

template <bool kPairs>
void multiply(const Block& block) {
  static constexpr auto kStrips = all_strips<kPairs>(
      std::make_integer_sequence<int, kMostRows*(kPanelVectors - 1) + strip_rows(kPanelVectors)>());
  const std::int64_t vectors = (block.extent.columns + kLanes - 1) / kLanes;
  const auto* by_rows = &kStrips[(vectors - 1) * kMostRows];
  const std::int64_t strips = (block.extent.rows + strip_rows(vectors) - 1) / strip_rows(vectors);
  Lookahead ahead{reinterpret_cast<const char*>(block.panel.data), 0};
  if (block.next_panel != nullptr) {
    ahead = {reinterpret_cast<const char*>(block.next_panel),
             std::min(kCacheLine, (block.panel.stride * 4 + strips - 1) / strips)};
  }
  // Strips of nearly equal height: a thin one would wait for its own sums.
  const std::int64_t height = block.extent.rows / strips;
  const std::int64_t taller = block.extent.rows % strips;
  for (std::int64_t strip = 0, row = 0; strip < strips; ++strip) {
    const std::int64_t rows = height + (strip < taller ? 1 : 0);
    by_rows[rows - 1](block, row, ahead);
    ahead.at += ahead.step * block.depth;
    row += rows;
  }
}

#if TK_HAS_AVX512
HWY_INLINE auto rounded_bits(Vector value) {
  const hn::Vec256<std::uint16_t> halves{to_bfloat16(value)};
  return hn::PromoteTo(hn::RebindToUnsigned<Floats>(), halves);
}

void narrow_panel(Rows from, OutRows to, Extent extent) {
  for (std::int64_t r = 0; r < extent.rows; r += 2) {
    for (std::int64_t c = 0; c < extent.columns; c += kLanes) {
      const auto first = rounded_bits(load(from[r] + c));
      const auto second = rounded_bits(r + 1 < extent.rows ? load(from[r + 1] + c) : splat(0));
      store(hn::BitCast(Floats(), hn::Or(first, hn::ShiftLeft<16>(second))), to[r / 2] + c);
    }
  }
}
#endif

}  // namespace

const ProductLoops* product_table([[maybe_unused]] bool allows_bfloat16) {
  constexpr std::int64_t kWidest = kPanelVectors * kLanes;
#if TK_HAS_AVX512
  static constexpr ProductLoops kPairs{kLanes, kWidest, 2, multiply<true>, narrow_panel};
  if (allows_bfloat16 && __builtin_cpu_supports("avx512bf16")) return &kPairs;
#endif
  static constexpr ProductLoops kFloats{kLanes, kWidest, 1, multiply<false>};
  return &kFloats;
}

}  // namespace tensorkiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorkiln::cpu {

HWY_EXPORT(product_table);

const ProductLoops& product_loops(bool allows_bfloat16) {
  return *HWY_DYNAMIC_DISPATCH(product_table)(allows_bfloat16);
}

}  // namespace tensorkiln::cpu
#endif
