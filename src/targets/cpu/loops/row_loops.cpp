#include "targets/cpu/loops/row_loops.h"

#include <cmath>

#include "targets/cpu/loops/fixed_targets.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/loops/row_loops.cpp"
#include <hwy/foreach_target.h>

#include "targets/cpu/loops/registers-inl.h"
#include "targets/cpu/loops/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorkiln::cpu::HWY_NAMESPACE {
namespace {

constexpr float kNever = -kInfinity;
/// Longer sums are carried on in float64.
constexpr std::int64_t kSumLength = 64 * kLanes;

/// Quicker than `exponential`. Within a relative 3e-7, except that it gives 0 below e^-87.7 and
/// infinity above e^88.4.
HWY_INLINE Vector exp_of(Vector x) {
  x = clamp(x, splat(-88), splat(89));
  // Adding this rounds to a whole power of 2, and leaves its biased exponent in the lowest bits.
  const Vector rounder = splat(0x1.8p23F + 127);
  const Vector biased = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Vector power = hn::Sub(biased, rounder);
  const Vector rest =
      hn::MulAdd(power, splat(2.12194440e-4F), hn::MulAdd(power, splat(-0.693359375F), x));
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), biased));
  return hn::Mul(polynomial(Floats(), rest, 1.0F, 0.999999707F, 0.499991483F, 0.166676376F,
                            0.0418980987F, 0.00829028375F),
                 hn::BitCast(Floats(), exponent));
}

/// `numerator / (1 + e^x)`.
HWY_INLINE Vector over_one_plus_exp(Vector numerator, Vector x) {
  return hn::Div(numerator, hn::Add(splat(1), exp_of(x)));
}

/// The normal distribution function, by Abramowitz and Stegun's formula 26.2.17: within 1e-7.
HWY_INLINE Vector normal_share_below(Vector x) {
  const Vector t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1)));
  const Vector series = polynomial(Floats(), t, 0.127414796F, -0.142248368F, 0.710706871F,
                                   -0.726576014F, 0.530702714F);
  const Vector tail = hn::Mul(hn::Mul(series, t), exp_of(hn::Mul(hn::Mul(x, x), splat(-0.5F))));
  return hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail));
}

template <Activation kind>
HWY_INLINE Vector activate(Vector x) {
  if constexpr (kind == Activation::sigmoid) return over_one_plus_exp(splat(1), hn::Neg(x));
  if constexpr (kind == Activation::silu) return over_one_plus_exp(x, hn::Neg(x));
  if constexpr (kind == Activation::gelu) return hn::Mul(x, normal_share_below(x));
  if constexpr (kind == Activation::tanh_gelu) {
    return over_one_plus_exp(
        x, hn::Mul(x, polynomial(Floats(), hn::Mul(x, x), -1.59576912F, -0.0713548163F)));
  }
  if constexpr (kind == Activation::hard_swish) {
    return hn::Mul(x, hn::Mul(clamp(hn::Add(x, splat(3)), splat(0), splat(6)), splat(1.0F / 6)));
  }
  return x;
}

template <Activation kind>
HWY_INLINE void apply_at(const Stage& stage, Rows from, OutRows to, std::int64_t r, std::int64_t c,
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
  store(activate<kind>(x), to[r] + c, count);
}

template <Activation kind>
void apply_as(const Stage& given, Rows from, OutRows to, Extent extent) {
  const Stage stage = given;  // No store can change a copy.
  for (std::int64_t r = 0; r < extent.rows; ++r) {
    std::int64_t c = 0;
    for (; c + kLanes <= extent.columns; c += kLanes) {
      apply_at<kind>(stage, from, to, r, c, kLanes);
    }
    if (c < extent.columns) apply_at<kind>(stage, from, to, r, c, extent.columns - c);
  }
}

void apply(const Stage& stage, Rows from, OutRows to, Extent extent) {
  using enum Activation;
  static constexpr std::array kLoops{apply_as<none>, apply_as<sigmoid>,   apply_as<silu>,
                                     apply_as<gelu>, apply_as<tanh_gelu>, apply_as<hard_swish>,
                                     apply_as<leaky>};
  kLoops[static_cast<std::size_t>(stage.activation)](stage, from, to, extent);
}

HWY_INLINE void copy_row(const float* from, float* to, std::int64_t count) {
  for (std::int64_t c = 0; c < count; c += kLanes)
    store(load(from + c, count - c), to + c, count - c);
}

void copy_pieces(const Pieces& given, OutRows to, Extent extent) {
  const Pieces from = given;
  const std::int64_t whole = (extent.columns - 1) / kLanes * kLanes;
  // Part of a vector is slow without AVX-512, so where it can, the last overlaps the one before.
  const std::int64_t last = std::max<std::int64_t>(extent.columns - kLanes, 0);
  const SomeLanes rest(extent.columns - last);
  for (std::int64_t r = 0; r < extent.rows; ++r) {
    const std::int64_t start = from.first + r * from.step;
    if (HWY_LIKELY(from.line != nullptr && start >= 0 && start + extent.columns <= from.length)) {
      for (std::int64_t c = 0; c < whole; c += kLanes)
        store(load(from.line + start + c), to[r] + c);
      rest.store(rest.load(from.line + start + last), to[r] + last);
      continue;
    }
    for (std::int64_t c = 0; c < extent.columns; c += kLanes) {
      store(splat(0), to[r] + c, extent.columns - c);
    }
    const std::int64_t begin = std::max<std::int64_t>(start, 0);
    const std::int64_t end = std::min(start + extent.columns, from.length);
    if (from.line != nullptr && begin < end) {
      copy_row(from.line + begin, to[r] + (begin - start), end - begin);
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

/// The first `count` lanes, and `other` in the rest.
HWY_INLINE Vector first_lanes(Vector x, std::int64_t count, float other) {
  return count >= kLanes ? x : hn::IfThenElse(hn::FirstN(Floats(), count), x, splat(other));
}

enum class Summand : std::uint8_t { difference, square, power };

/// The sum of a function of `from[i] - centre`. The powers are also stored, if `to` is given.
template <Summand kind>
HWY_INLINE double sum_about(float centre, const float* from, float* to, std::int64_t count) {
  double total = 0;
  for (std::int64_t start = 0; start < count; start += kSumLength) {
    Vector sum = splat(0);
    for (std::int64_t i = start; i < std::min(count, start + kSumLength); i += kLanes) {
      Vector x = hn::Sub(load(from + i, count - i), splat(centre));
      if constexpr (kind == Summand::square) x = hn::Mul(x, x);
      if constexpr (kind == Summand::power) x = exp_of(x);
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
  const double total = sum_about<Summand::power>(most == kNever ? 0 : most, scores, scores, whole);
  // It is at least 1, unless every key is masked.
  return total < 1 ? 1 : static_cast<float>(total);
}

void divide(OutRows rows, const float* by_row, Extent extent) {
  for (std::int64_t r = 0; r < extent.rows; ++r) {
    rescale(rows[r], rows[r], extent.columns, 0, 1 / by_row[r]);
  }
}

}  // namespace

const RowLoops* row_table() {
  static constexpr RowLoops kLoops{apply,   copy_pieces, transpose,  standardize,
                                   softmax, log_softmax, weigh_keys, divide};
  return &kLoops;
}

}  // namespace tensorkiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorkiln::cpu {

HWY_EXPORT(row_table);

const RowLoops& row_loops() { return *HWY_DYNAMIC_DISPATCH(row_table)(); }

}  // namespace tensorkiln::cpu
#endif
