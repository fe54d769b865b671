#include "targets/cpu/loops/window_loops.h"

#include "targets/cpu/loops/fixed_targets.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/loops/window_loops.cpp"
#include <hwy/foreach_target.h>

#include "targets/cpu/loops/registers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorkiln::cpu::HWY_NAMESPACE {
namespace {

/// Results that are summed together. With a row of weights they fill AVX2's registers.
constexpr int kPixels = 7;
using Sums = Vectors<kPixels>;

/// Loads each pixel once for all the windows that hold it. A kWindow of 0 stands for any window.
template <int kWindow, int kStride, bool kPartners>
HWY_INLINE void add_taps(const DepthwiseLine& line, const DepthwiseLine::Taps& taps,
                         std::int64_t channel, std::int64_t first, Sums& sums) {
  const float* pixels = taps.pixels + channel;
  const float* weights = taps.weights + channel;
  const hn::RebindToSigned<Floats> whole;
  const auto partners =
      hn::IndicesFromVec(Floats(), hn::Xor(hn::Iota(whole, 0), hn::Set(whole, taps.partner)));
  const auto width = static_cast<std::uint64_t>(line.width);
  if constexpr (kWindow == 0) {
    for (std::int64_t k = 0; k < line.window; ++k) {
      const Vector weight = load(weights + k * line.weight_stride);
      TK_UNROLL for (int i = 0; i < kPixels; ++i) {
        const std::int64_t x = first + i * line.stride + k * line.dilation;
        if (static_cast<std::uint64_t>(x) >= width) continue;
        sums[i] = hn::MulAdd(hn::TableLookupLanes(load(pixels + x * line.pixel_stride), partners),
                             weight, sums[i]);
      }
    }
  } else {
    Vectors<kWindow> row;
    TK_UNROLL for (int k = 0; k < kWindow; ++k) row[k] = load(weights + k * line.weight_stride);
    std::int64_t offset = first * line.pixel_stride;
    TK_UNROLL for (int j = 0; j < (kPixels - 1) * kStride + kWindow; ++j) {
      if (HWY_LIKELY(static_cast<std::uint64_t>(first + j) < width)) {
        Vector pixel = load_once(pixels + offset);
        if constexpr (kPartners) pixel = hn::TableLookupLanes(pixel, partners);
        TK_UNROLL for (int i = 0; i < kPixels; ++i) {
          const int k = j - i * kStride;
          if (k >= 0 && k < kWindow) sums[i] = hn::MulAdd(pixel, row[k], sums[i]);
        }
      }
      offset += line.pixel_stride;
    }
  }
}

template <int kWindow, int kStride, bool kPartners = false>
void depthwise_as(const DepthwiseLine& given) {
  const DepthwiseLine line = given;  // No store can change a copy.
  const auto [pixels, channels] = line.extent;
  for (std::int64_t x = 0; x < pixels; x += kPixels) {
    for (std::int64_t next = 0; next < channels; next += kLanes) {
      const std::int64_t c = std::min(next, channels - kLanes);  // The last vector overlaps.
      Sums sums;
      TK_UNROLL for (int i = 0; i < kPixels; ++i) sums[i] = splat(0);
      for (const DepthwiseLine::Taps& taps : line.taps) {
        add_taps<kWindow, kStride, kPartners>(line, taps, c, x * line.stride - line.padding, sums);
      }
      TK_UNROLL for (int i = 0; i < kPixels; ++i) {
        if (x + i >= pixels) break;
        const Vector result = finished(sums[i], line.finish, x + i, c);
        line.narrows ? store_as<true>(result, line.out[x + i], c)
                     : store(result, line.out[x + i] + c);
      }
    }
  }
}

void depthwise(const DepthwiseLine& line) {
  const auto is = [&](std::int64_t window, std::int64_t stride) {
    return line.window == window && line.stride == stride && line.dilation == 1;
  };
  if (line.has_partners) {
    if (is(3, 1)) return depthwise_as<3, 1, true>(line);
  } else {
    if (is(3, 1)) return depthwise_as<3, 1>(line);
    if (is(3, 2)) return depthwise_as<3, 2>(line);
    if (is(5, 1)) return depthwise_as<5, 1>(line);
    if (is(5, 2)) return depthwise_as<5, 2>(line);
    if (is(7, 1)) return depthwise_as<7, 1>(line);
  }
  depthwise_as<0, 0, true>(line);
}

/// Winograd's transforms along one axis: polynomials evaluated at 0, 1, -1 and infinity.
struct TwoResults {
  static constexpr int kResults = 2;

  static HWY_INLINE Vectors<4> input(const Vectors<4>& d) {
    return {hn::Sub(d[0], d[2]), hn::Add(d[1], d[2]), hn::Sub(d[2], d[1]), hn::Sub(d[3], d[1])};
  }
  static HWY_INLINE Vectors<4> weights(const Vectors<3>& g) {
    const Vector even = hn::Add(g[0], g[2]);
    return {g[0], hn::Mul(hn::Add(even, g[1]), splat(0.5F)),
            hn::Mul(hn::Sub(even, g[1]), splat(0.5F)), g[2]};
  }
  static HWY_INLINE Vectors<2> output(const Vectors<4>& m) {
    return {hn::Add(m[0], hn::Add(m[1], m[2])), hn::Add(hn::Sub(m[1], m[2]), m[3])};
  }
};

/// At 0, a, -a, b, -b and infinity. These points lose several times less than 1 and 2 would.
struct FourResults {
  static constexpr int kResults = 4;
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kAA = kA * kA;
  static constexpr float kBB = kB * kB;

  /// `factor * x + y`.
  static HWY_INLINE Vector plus(float factor, Vector x, Vector y) {
    return hn::MulAdd(splat(factor), x, y);
  }

  static HWY_INLINE Vectors<6> input(const Vectors<6>& d) {
    const Vector even_a = plus(-kBB, d[2], d[4]);
    const Vector odd_a = plus(-kBB, d[1], d[3]);
    const Vector even_b = plus(-kAA, d[2], d[4]);
    const Vector odd_b = plus(-kAA, d[1], d[3]);
    return {plus(-kAA, plus(-kBB, d[0], d[2]), even_a),
            plus(kA, odd_a, even_a),
            plus(-kA, odd_a, even_a),
            plus(kB, odd_b, even_b),
            plus(-kB, odd_b, even_b),
            plus(-kAA, odd_a, plus(-kBB, d[3], d[5]))};
  }
  static HWY_INLINE Vector weight_at(float point, float divisor, const Vectors<3>& g) {
    return hn::Div(plus(point, plus(point, g[2], g[1]), g[0]), splat(divisor));
  }
  static HWY_INLINE Vectors<6> weights(const Vectors<3>& g) {
    constexpr float kAtA = 2 * kAA * (kAA - kBB);
    constexpr float kAtB = 2 * kBB * (kBB - kAA);
    return {hn::Div(g[0], splat(kAA * kBB)), weight_at(kA, kAtA, g),  weight_at(-kA, kAtA, g),
            weight_at(kB, kAtB, g),          weight_at(-kB, kAtB, g), g[2]};
  }
  static HWY_INLINE Vectors<4> output(const Vectors<6>& m) {
    const Vector even_a = hn::Add(m[1], m[2]);
    const Vector odd_a = hn::Sub(m[1], m[2]);
    const Vector even_b = hn::Add(m[3], m[4]);
    const Vector odd_b = hn::Sub(m[3], m[4]);
    return {hn::Add(hn::Add(m[0], even_a), even_b), plus(kA, odd_a, hn::Mul(splat(kB), odd_b)),
            plus(kAA, even_a, hn::Mul(splat(kBB), even_b)),
            plus(kAA * kA, odd_a, plus(kBB * kB, odd_b, m[5]))};
  }
};

/// Patches come from left to right, and the hardware is slow to follow their several lines.
constexpr int kPixelsAhead = 4;

template <class F, bool kPairs, bool kIsInside>
HWY_INLINE void vector_to_places(Rows image, const Patch& patch, std::int64_t c, std::int64_t count,
                                 OutRows places) {
  constexpr int kSide = F::kResults + 2;
  Registers<Vectors<kSide>, kSide> lines;
  TK_UNROLL for (int y = 0; y < kSide; ++y) {
    const bool exists = y >= patch.y_begin && y < patch.y_end;
    const Rows line = image.from(patch.corner + y * patch.width, c);
    Vectors<kSide> d;
    TK_UNROLL for (int x = 0; x < kSide; ++x) {
      d[x] = kIsInside || HWY_LIKELY(exists && x >= patch.x_begin && x < patch.x_end)
                 ? load(line[x], count)
                 : splat(0);
      if (x >= 2) __builtin_prefetch(line[x + kPixelsAhead], 0, 2);
    }
    lines[y] = F::input(d);
  }
  TK_UNROLL for (int x = 0; x < kSide; ++x) {
    Vectors<kSide> d;
    TK_UNROLL for (int y = 0; y < kSide; ++y) d[y] = lines[y][x];
    d = F::input(d);
    TK_UNROLL for (int y = 0; y < kSide; ++y) store_as<kPairs>(d[y], places[y * kSide + x], c);
  }
}

template <class F, bool kPairs>
void to_places(Rows image, const Patch& given, std::int64_t channels, OutRows places) {
  constexpr int kSide = F::kResults + 2;
  const Patch patch = given;
  std::int64_t c = 0;
  if (patch.y_end - patch.y_begin == kSide && patch.x_end - patch.x_begin == kSide) {
    for (; c + kLanes <= channels; c += kLanes)
      vector_to_places<F, kPairs, true>(image, patch, c, kLanes, places);
  }
  for (; c < channels; c += kLanes)
    vector_to_places<F, kPairs, false>(image, patch, c, channels - c, places);
}

template <class F>
void to_results(Rows places, std::int64_t channels, const Patch& given, OutRows image,
                const Finish& wanted) {
  constexpr int kSide = F::kResults + 2;
  const Patch patch = given;
  const Finish finish = wanted;
  for (std::int64_t c = 0; c < channels; c += kLanes) {
    Registers<Vectors<F::kResults>, kSide> columns;
    TK_UNROLL for (int x = 0; x < kSide; ++x) {
      Vectors<kSide> m;
      TK_UNROLL for (int y = 0; y < kSide; ++y) m[y] = load(places[y * kSide + x] + c);
      columns[x] = F::output(m);
    }
    for (int y = 0; y < patch.y_end; ++y) {
      Vectors<kSide> m;
      TK_UNROLL for (int x = 0; x < kSide; ++x) m[x] = columns[x][y];
      const Vectors<F::kResults> results = F::output(m);
      TK_UNROLL for (int x = 0; x < F::kResults; ++x) {
        if (x >= patch.x_end) break;
        const std::int64_t row = patch.corner + y * patch.width + x;
        prefetch_to_write(image[row + kPixelsAhead] + c);
        if (finish.addend.data != nullptr)
          __builtin_prefetch(finish.addend[row + kPixelsAhead] + c, 0, 2);
        store(finished(results[x], finish, row, c, channels - c), image[row] + c, channels - c);
      }
    }
  }
}

template <class F>
void transform_weights(Rows taps, std::int64_t count, OutRows places) {
  constexpr int kSide = F::kResults + 2;
  for (std::int64_t i = 0; i < count; i += kLanes) {
    Registers<Vectors<kSide>, 3> lines;
    for (std::int64_t y = 0; y < 3; ++y) {
      lines[y] =
          F::weights({load(taps[3 * y] + i), load(taps[3 * y + 1] + i), load(taps[3 * y + 2] + i)});
    }
    for (int x = 0; x < kSide; ++x) {
      const Vectors<kSide> column = F::weights({lines[0][x], lines[1][x], lines[2][x]});
      for (int y = 0; y < kSide; ++y) store(column[y], places[y * kSide + x] + i);
    }
  }
}

template <class F, bool kPairs>
constexpr WinogradLoops kWinograd{to_places<F, kPairs>, to_results<F>, transform_weights<F>};

}  // namespace

DepthwiseLoop depthwise_entry() { return depthwise; }

const WinogradLoops* winograd_table(int m, [[maybe_unused]] std::int64_t per_word) {
#if TK_HAS_AVX512
  if (per_word == 2) return m == 2 ? &kWinograd<TwoResults, true> : &kWinograd<FourResults, true>;
#endif
  return m == 2 ? &kWinograd<TwoResults, false> : &kWinograd<FourResults, false>;
}

}  // namespace tensorkiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorkiln::cpu {

HWY_EXPORT(depthwise_entry);
HWY_EXPORT(winograd_table);

DepthwiseLoop depthwise_loop() { return HWY_DYNAMIC_DISPATCH(depthwise_entry)(); }

const WinogradLoops& winograd_loops(int m, std::int64_t per_word) {
  return *HWY_DYNAMIC_DISPATCH(winograd_table)(m, per_word);
}

}  // namespace tensorkiln::cpu
#endif
