#include "targets/cpu/loops/vector_loops.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/loops/reduce_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "targets/cpu/loops/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorkiln::cpu::HWY_NAMESPACE {
namespace {

using ops::Reduction;

/// The most values that are combined one after another.
constexpr std::int64_t kChain = 64;
/// The most columns that are worked on at once.
constexpr std::int64_t kStrip = 256;

template <Reduction kind>
constexpr float kIdentity = kind == Reduction::min ? kInfinity
                            : kind == Reduction::max
                                ? -kInfinity
                                : static_cast<float>(kind == Reduction::product);

template <Reduction kind, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (kind == Reduction::sum) return hn::Add(a, b);
  if constexpr (kind == Reduction::product) return hn::Mul(a, b);
  if constexpr (kind == Reduction::min) return minimum(a, b);
  if constexpr (kind == Reduction::max) return maximum(a, b);
}

template <Reduction kind>
HWY_INLINE float combine_numbers(float a, float b) {
  return hn::GetLane(combine<kind>(hn::Set(OneLane(), a), hn::Set(OneLane(), b)));
}

struct Rows {
  const float* const* starts;
  std::int64_t count;
};

template <Reduction kind, class D>
HWY_INLINE std::int64_t chain_from(D d, std::int64_t i, Rows rows, float divisor, float* out,
                                   std::int64_t width) {
  for (const std::int64_t step = lanes(d); i + step <= width; i += step) {
    auto total = hn::Set(d, kIdentity<kind>);
    for (std::int64_t row = 0; row < rows.count; ++row) {
      total = combine<kind>(hn::LoadU(d, rows.starts[row] + i), total);
    }
    if constexpr (kind == Reduction::sum) total = hn::Div(total, hn::Set(d, divisor));
    hn::StoreU(total, d, out + i);
  }
  return i;
}

template <Reduction kind>
void chain(Rows rows, float divisor, float* out, std::int64_t width) {
  const std::int64_t done = chain_from<kind>(AllLanes(), 0, rows, divisor, out, width);
  chain_from<kind>(OneLane(), done, rows, divisor, out, width);
}

template <Reduction kind>
void reduce_strip(const float* first, Stretches rows, float divisor, float* out,
                  std::int64_t width) {
  std::array<const float*, kChain> starts;
  if (rows[0].count * rows[1].count * rows[2].count <= kChain) {
    std::int64_t count = 0;
    for (std::int64_t i = 0; i < rows[0].count; ++i) {
      for (std::int64_t j = 0; j < rows[1].count; ++j) {
        for (std::int64_t k = 0; k < rows[2].count; ++k) {
          starts[count++] = first + i * rows[0].stride + j * rows[1].stride + k * rows[2].stride;
        }
      }
    }
    return chain<kind>({starts.data(), count}, divisor, out, width);
  }
  Stretch& halved = rows[rows[0].count > 1 ? 0 : rows[1].count > 1 ? 1 : 2];
  const std::int64_t whole = halved.count;
  std::array<float, kStrip> second;
  halved.count = whole / 2;
  reduce_strip<kind>(first, rows, 1, out, width);
  halved.count = whole - whole / 2;
  reduce_strip<kind>(first + whole / 2 * halved.stride, rows, 1, second.data(), width);
  starts[0] = out;
  starts[1] = second.data();
  chain<kind>({starts.data(), 2}, divisor, out, width);
}

template <Reduction kind>
float reduce_consecutive(const float* values, std::int64_t count) {
  const AllLanes d;
  const std::int64_t step = lanes(d);
  if (count > 2 * kChain * step) {
    const std::int64_t half = round_up(count / 2, 2 * step);
    return combine_numbers<kind>(reduce_consecutive<kind>(values, half),
                                 reduce_consecutive<kind>(values + half, count - half));
  }
  auto even = hn::Set(d, kIdentity<kind>);
  auto odd = even;
  std::int64_t i = 0;
  for (; i + 2 * step <= count; i += 2 * step) {
    even = combine<kind>(hn::LoadU(d, values + i), even);
    odd = combine<kind>(hn::LoadU(d, values + i + step), odd);
  }
  float total = kIdentity<kind>;
  if (i > 0) {
    std::array<float, hn::MaxLanes(AllLanes())> parts;
    hn::StoreU(combine<kind>(even, odd), d, parts.data());
    for (std::int64_t lane = 0; lane < step; ++lane) {
      total = combine_numbers<kind>(parts[lane], total);
    }
  }
  for (; i < count; ++i) total = combine_numbers<kind>(values[i], total);
  return total;
}

}  // namespace

void reduce_rows_here(Reduction kind, const float* first, const Stretches& rows, float divisor,
                      float* out, std::int64_t width) {
  const auto reduce = kind == Reduction::max       ? reduce_strip<Reduction::max>
                      : kind == Reduction::min     ? reduce_strip<Reduction::min>
                      : kind == Reduction::product ? reduce_strip<Reduction::product>
                                                   : reduce_strip<Reduction::sum>;
  for (std::int64_t i = 0; i < width; i += kStrip) {
    reduce(first + i, rows, divisor, out + i, std::min(kStrip, width - i));
  }
}

float reduce_run_here(Reduction kind, const float* values, std::int64_t count) {
  switch (kind) {
    case Reduction::max: return reduce_consecutive<Reduction::max>(values, count);
    case Reduction::min: return reduce_consecutive<Reduction::min>(values, count);
    case Reduction::product: return reduce_consecutive<Reduction::product>(values, count);
    default: return reduce_consecutive<Reduction::sum>(values, count);
  }
}

}  // namespace tensorkiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorkiln::cpu {
namespace {
HWY_EXPORT(reduce_rows_here);
HWY_EXPORT(reduce_run_here);
}  // namespace

void reduce_rows(ops::Reduction kind, const float* first, const Stretches& rows, float divisor,
                 float* out, std::int64_t width) {
  HWY_DYNAMIC_DISPATCH(reduce_rows_here)(kind, first, rows, divisor, out, width);
}

float reduce_run(ops::Reduction kind, const float* values, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(reduce_run_here)(kind, values, count);
}

}  // namespace tensorkiln::cpu
#endif
