#include "targets/cpu/loops/row_loops.h"

#include <cmath>

#include "targets/cpu/loops/fixed_targets.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/loops/row_loops.cpp"
#include <hwy/foreach_target.h>

#include "targets/cpu/loops/activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorkiln::cpu::HWY_NAMESPACE {
namespace {

constexpr float kNever = -kInfinity;
/// Longer sums are carried on in float64.
constexpr std::int64_t kSumLength = 64 * kLanes;

/// The first `count` lanes, and `other` in the rest.
HWY_INLINE Vector first_lanes(Vector x, std::int64_t count, float other) {
  return count >= kLanes ? x : hn::IfThenElse(hn::FirstN(Floats(), count), x, splat(other));
}

template <class Math, Activation kind>
HWY_INLINE Vector staged(const Stage& stage, Rows from, std::int64_t r, std::int64_t c,
                         std::int64_t count) {
  Vector x = load(from[r] + c, count);
  if constexpr (kind == Activation::none) {
    __builtin_prefetch(from[r + 4] + c, 0, 2);
    if (stage.scale.data != nullptr) x = hn::Mul(x, load(stage.scale[r] + c, count));
    x = finished(x, stage.finish, r, c, count);
  }
  if constexpr (kind == Activation::leaky) {
    x = hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, load(stage.scale[r] + c, count)), x);
  }
  return activate<Math, kind>(x);
}

template <class Math, Activation kind>
void apply_as(const Stage& given, Rows from, OutRows to, Extent extent) {
  const Stage stage = given;  // No store can change a copy.
  for (std::int64_t r = 0; r < extent.rows; ++r) {
    std::int64_t c = 0;
    for (; c + kLanes <= extent.columns; c += kLanes) {
      store(staged<Math, kind>(stage, from, r, c, kLanes), to[r] + c);
    }
    const std::int64_t rest = extent.columns - c;
    if (rest > 0) store(staged<Math, kind>(stage, from, r, c, rest), to[r] + c, rest);
  }
}

template <class Math>
void apply(const Stage& stage, Rows from, OutRows to, Extent extent) {
  using enum Activation;
  static constexpr std::array kLoops{apply_as<Fine, none>,      apply_as<Math, sigmoid>,
                                     apply_as<Math, silu>,      apply_as<Math, gelu>,
                                     apply_as<Math, tanh_gelu>, apply_as<Fine, hard_swish>,
                                     apply_as<Fine, leaky>};
  kLoops[static_cast<std::size_t>(stage.activation)](stage, from, to, extent);
}

#if TK_HAS_AVX512
template <bool kOnlyRounds>
HWY_INLINE Vector staged_or_zero(const Stage& stage, Rows from, std::int64_t r, std::int64_t c,
                                 std::int64_t count) {
  if constexpr (kOnlyRounds) {
    __builtin_prefetch(from[r + 4] + c, 0, 2);
    return load(from[r] + c, count);
  }
  return first_lanes(staged<Fine, Activation::none>(stage, from, r, c, count), count, 0);
}

template <bool kOnlyRounds>
void narrow_as(const Stage& given, Rows from, OutRows to, Extent extent) {
  const Stage stage = given;
  for (std::int64_t r = 0; r < extent.rows; ++r) {
    std::int64_t c = 0;
    for (; c + 2 * kLanes <= extent.columns; c += 2 * kLanes) {
      store(to_bfloat16(staged_or_zero<kOnlyRounds>(stage, from, r, c, kLanes),
                        staged_or_zero<kOnlyRounds>(stage, from, r, c + kLanes, kLanes)),
            to[r] + c / 2);
    }
    for (; c < extent.columns; c += kLanes) {
      store_as<true>(staged_or_zero<kOnlyRounds>(stage, from, r, c, extent.columns - c), to[r], c);
    }
  }
}

void narrow(const Stage* stage, Rows from, OutRows to, Extent extent) {
  stage != nullptr ? narrow_as<false>(*stage, from, to, extent)
                   : narrow_as<true>({}, from, to, extent);
}
#endif

template <bool kPairs>
void copy_pieces(const Pieces& given, OutRows to, std::int64_t column, Extent extent) {
  const Pieces from = given;
  const std::int64_t whole = (extent.columns - 1) / kLanes * kLanes;
  // Part of a vector is slow without AVX-512, so where it can, the last overlaps the one before.
  const std::int64_t last = std::max<std::int64_t>(extent.columns - kLanes, 0);
  const std::int64_t rest = extent.columns - last;
  for (std::int64_t r = 0; r < extent.rows; ++r) {
    const std::int64_t start = from.first + r * from.step;
    if (HWY_LIKELY(from.line != nullptr && start >= 0 && start + extent.columns <= from.length)) {
      __builtin_prefetch(from.line + start + 2 * from.length, 0, 2);  // Two lines down.
      for (std::int64_t c = 0; c < whole; c += kLanes)
        store_as<kPairs>(load(from.line + start + c), to[r], column + c);
      store_as<kPairs>(load(from.line + start + last, rest), to[r], column + last, rest);
      continue;
    }
    for (std::int64_t c = 0; c < extent.columns; c += kLanes) {
      store_as<kPairs>(splat(0), to[r], column + c, extent.columns - c);
    }
    const std::int64_t end =
        from.line != nullptr ? std::min(start + extent.columns, from.length) : 0;
    for (std::int64_t at = std::max<std::int64_t>(start, 0); at < end; at += kLanes) {
      store_as<kPairs>(load(from.line + at, end - at), to[r], column + at - start, end - at);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR
void transpose_fours(Rows from, OutRows to, Extent extent) {
  const hn::Full128<float> four;
  // In bands of a cache line, so that each is read and written whole while it is near.
  for (std::int64_t band = 0; band < extent.columns; band += 16) {
    for (std::int64_t r = 0; r < extent.rows; r += 4) {
      for (std::int64_t c = band; c < std::min(band + 16, extent.columns); c += 4) {
        Registers<hn::Vec<decltype(four)>, 4> x;
        TK_UNROLL for (int i = 0; i < 4; ++i) x[i] = hn::LoadU(four, from[r + i] + c);
        TK_UNROLL for (int round = 0; round < 2; ++round) {
          x = {hn::InterleaveLower(four, x[0], x[2]), hn::InterleaveUpper(four, x[0], x[2]),
               hn::InterleaveLower(four, x[1], x[3]), hn::InterleaveUpper(four, x[1], x[3])};
        }
        TK_UNROLL for (int i = 0; i < 4; ++i) hn::StoreU(x[i], four, to[c + i] + r);
      }
    }
  }
}
#endif

void transpose(Rows from, OutRows to, Extent extent) {
  std::int64_t whole_rows = 0;
  std::int64_t whole_columns = 0;
#if HWY_TARGET != HWY_SCALAR
  if (extent.rows == 3 && to.stride == 3) {  // The colours of an image.
    whole_rows = 3;
    for (; whole_columns + kLanes <= extent.columns; whole_columns += kLanes) {
      const Rows x = from.from(0, whole_columns);
      hn::StoreInterleaved3(load(x[0]), load(x[1]), load(x[2]), Floats(), to[whole_columns]);
    }
  } else {
    whole_rows = extent.rows / 4 * 4;
    whole_columns = extent.columns / 4 * 4;
    transpose_fours(from, to, {whole_rows, whole_columns});
  }
#endif
  for (std::int64_t r = 0; r < extent.rows; ++r) {
    for (std::int64_t c = r < whole_rows ? whole_columns : 0; c < extent.columns; ++c) {
      to[c][r] = from[r][c];
    }
  }
}

enum class Summand : std::uint8_t { difference, square, power };

/// The sum of a function of `from[i] - centre`. The powers are also stored, if `to` is given.
template <Summand kind, class Math = Fine>
HWY_INLINE double sum_about(float centre, const float* from, float* to, std::int64_t count) {
  double total = 0;
  for (std::int64_t start = 0; start < count; start += kSumLength) {
    Vector sum = splat(0);
    for (std::int64_t i = start; i < std::min(count, start + kSumLength); i += kLanes) {
      Vector x = hn::Sub(load(from + i, count - i), splat(centre));
      if constexpr (kind == Summand::square) x = hn::Mul(x, x);
      if constexpr (kind == Summand::power) x = Math::exp(x);
      if (to != nullptr) store(x, to + i, count - i);
      sum = hn::Add(sum, first_lanes(x, count - i, 0));
    }
    total += hn::GetLane(hn::SumOfLanes(Floats(), sum));
  }
  return total;
}

/// `(from[i] - centre) * factor + offset`.
HWY_INLINE void rescale(const float* from, float* to, std::int64_t count, float centre,
                        double factor, double offset = 0) {
  const Vector times = splat(static_cast<float>(factor));
  const Vector plus = splat(static_cast<float>(offset));
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const Vector x = hn::Sub(load(from + i, count - i), splat(centre));
    store(hn::MulAdd(x, times, plus), to + i, count - i);
  }
}

/// It may miss a NaN, which then spoils the sum of the powers.
HWY_INLINE float highest(const float* from, std::int64_t count) {
  Vector most = splat(kNever);
  for (std::int64_t i = 0; i < count; i += kLanes) {
    most = hn::Max(most, first_lanes(load(from + i, count - i), count - i, kNever));
  }
  return hn::GetLane(hn::MaxOfLanes(Floats(), most));
}

void standardize(const float* from, float* to, std::int64_t count, float epsilon) {
  const auto length = static_cast<double>(count);
  // The next row most often follows.
  for (std::int64_t i = count; count <= kSumLength * 2 && i < 2 * count; i += 16) {
    __builtin_prefetch(from + i, 0, 2);
    prefetch_to_write(to + i);
  }
  const auto mean =
      static_cast<float>(sum_about<Summand::difference>(0, from, nullptr, count) / length);
  const double variance = sum_about<Summand::square>(mean, from, nullptr, count) / length;
  rescale(from, to, count, mean, 1 / std::sqrt(variance + epsilon));
}

void softmax(const float* from, float* to, std::int64_t count) {
  rescale(to, to, count, 0, 1 / sum_about<Summand::power>(highest(from, count), from, to, count));
}

void log_softmax(const float* from, float* to, std::int64_t count) {
  const float most = highest(from, count);
  rescale(from, to, count, most, 1,
          -std::log(sum_about<Summand::power>(most, from, nullptr, count)));
}

template <class Math>
float weigh_keys(float* scores, std::int64_t count, float scale, Mask mask) {
  Vector highest_yet = splat(kNever);
  for (std::int64_t i = 0; i < count; i += kLanes) {
    Vector x = hn::Mul(load(scores + i), splat(scale));
    if (mask.values != nullptr) {
      const Vector given = load(mask.values + i, count - i);
      x = mask.is_boolean ? hn::IfThenElse(hn::Eq(given, splat(0)), splat(kNever), x)
                          : hn::Add(x, given);
    }
    x = first_lanes(x, count - i, kNever);
    store(x, scores + i);
    highest_yet = hn::Max(highest_yet, x);
  }
  const float most = hn::GetLane(hn::MaxOfLanes(Floats(), highest_yet));
  const std::int64_t whole = (count + kLanes - 1) / kLanes * kLanes;
  const double total =
      sum_about<Summand::power, Math>(most == kNever ? 0 : most, scores, scores, whole);
  // It is at least 1, unless every key is masked.
  return total < 1 ? 1 : static_cast<float>(total);
}

void divide(OutRows rows, const float* by_row, Extent extent) {
  for (std::int64_t r = 0; r < extent.rows; ++r) {
    rescale(rows[r], rows[r], extent.columns, 0, 1 / by_row[r]);
  }
}

}  // namespace

const RowLoops* row_table([[maybe_unused]] std::int64_t per_word) {
#if TK_HAS_AVX512
  static constexpr RowLoops kPairs{apply<Rough>, narrow,  copy_pieces<true>, transpose,
                                   standardize,  softmax, log_softmax,       weigh_keys<Rough>,
                                   divide};
  if (per_word == 2) return &kPairs;
#endif
  static constexpr RowLoops kFloats{apply<Fine>, nullptr,          copy_pieces<false>,
                                    transpose,   standardize,      softmax,
                                    log_softmax, weigh_keys<Fine>, divide};
  return &kFloats;
}

}  // namespace tensorkiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorkiln::cpu {

HWY_EXPORT(row_table);

const RowLoops& row_loops(std::int64_t per_word) {
  return *HWY_DYNAMIC_DISPATCH(row_table)(per_word);
}

}  // namespace tensorkiln::cpu
#endif
