#include "frontends/common/resample.h"

#include "frontends/common/indexing.h"
#include "frontends/common/reals.h"

namespace tensorkiln::frontends {
namespace {

using ops::Fn;

/// Where the results of one axis lie in the input.
///
/// Coordinates are float64, which no precision setting narrows. They are rounded as float32
/// arithmetic would round them, because that decides which element is the nearest.
class Coordinates {
 public:
  Coordinates(Builder& b, Value x, const Resampling& how, std::size_t which)
      : b_(b),
        how_(how),
        axis_(b.rank(x) - std::ssize(how.axes) + static_cast<std::int64_t>(which)),
        from_(b.size(x, axis_)),
        to_(how.axes[which].size),
        factor_(how.axes[which].factor),
        factor_applies_(how.axes[which].factor_applies),
        is_double_(b.dtype(x) == DType::float64) {}

  std::int64_t axis() const { return axis_; }
  bool changes_nothing() const { return from_ == to_ && (factor_ == 1 || factor_applies_ == 0); }

  Value nearest() const {
    const double shift = how_.interpolation == Interpolation::nearest_exact ? 0.5 : 0;
    return inside(b_.apply(Fn::floor, {scaled(shift)}));
  }

  /// In a frame where element `i` has its centre at `i`.
  Value centres() const {
    const Value centres = how_.align_corners ? scaled(0) : rounded(b_.sub(scaled(0.5), 0.5));
    return how_.interpolation == Interpolation::linear ? b_.max(centres, 0.0) : centres;
  }

  Value inside(Value whole) const { return place_within(b_, whole, from_); }

  /// As a matrix [from, to], how far each element is from each result, in widths of the filter.
  Value filter_distances() const {
    const Value elements = b_.add(along(b_, reals(b_, from_), 0, 2), 0.5);
    return b_.div(b_.apply(Fn::abs, {b_.sub(elements, scaled(0.5))}), b_.max(step(), 1.0));
  }

 private:
  Value rounded(Value x) const {
    return is_double_ ? x : b_.cast(b_.cast(x, DType::float32), DType::float64);
  }

  Value step() const {
    if (how_.align_corners) {
      const Value gaps = real(b_, to_ - 1);
      return b_.select(b_.equal(gaps, 0.0), 0.0, rounded(b_.div(real(b_, from_ - 1), gaps)));
    }
    const Value ratio = b_.div(real(b_, from_), real(b_, to_));
    return rounded(b_.select(b_.equal(real(b_, factor_applies_), 0.0), ratio, 1 / factor_));
  }

  Value scaled(double shift) const {
    return rounded(b_.mul(b_.add(reals(b_, to_), shift), step()));
  }

  Builder& b_;
  const Resampling& how_;
  std::int64_t axis_;
  Dim from_;
  Dim to_;
  double factor_;
  Dim factor_applies_;
  bool is_double_;
};

Value interpolate(Builder& b, Value x, const Resampling& how, const Coordinates& where) {
  const Value centres = where.centres();
  const Value below = b.apply(Fn::floor, {centres});
  const int reach = how.interpolation == Interpolation::linear ? 1 : 2;
  MaybeValue sum;
  for (int tap = 1 - reach; tap <= reach; ++tap) {
    const Value place = b.add(below, static_cast<double>(tap));
    const Value weight = filter_weight(b, how, b.apply(Fn::abs, {b.sub(centres, place)}));
    const Value weights = along(b, b.cast(weight, b.dtype(x)), where.axis(), b.rank(x));
    const Value term = b.mul(remap(b, x, {{where.axis(), where.inside(place)}}), weights);
    sum = sum ? b.add(*sum, term) : term;
  }
  return sum.value();
}

/// The filter's width depends on the sizes, so it is applied as a matrix.
Value smooth(Builder& b, Value x, const Resampling& how, const Coordinates& where) {
  const Value weights = filter_weight(b, how, where.filter_distances());
  const Value shares = b.div(weights, b.reduce(ops::Reduction::sum, weights, {0}));
  const Value lines = b.swap_axes(x, where.axis(), -1);
  return b.swap_axes(matmul(b, lines, b.cast(shares, b.dtype(x))), where.axis(), -1);
}

}  // namespace

Value filter_weight(Builder& b, const Resampling& how, Value distance) {
  if (how.interpolation == Interpolation::linear) return b.max(b.sub(1.0, distance), 0.0);
  const double a = how.antialias ? -0.5 : -0.75;  // Keys's parameter, as in Pillow and in OpenCV.
  const Value t = b.min(distance, 2.0);
  const Value near = b.add(b.mul(b.mul(b.sub(b.mul(t, a + 2), a + 3), t), t), 1.0);
  const Value far = b.mul(b.sub(b.mul(b.add(b.mul(b.sub(t, 5.0), t), 8.0), t), 4.0), a);
  return b.select(b.less(t, 1.0), near, far);
}

Value resample(Builder& b, Value x, const Resampling& how) {
  const bool blends =
      how.interpolation == Interpolation::linear || how.interpolation == Interpolation::cubic;
  TK_RULE(!blends || is_float(b.dtype(x)), "only nearest interpolation takes {}", b.dtype(x));
  std::map<std::int64_t, Value> nearest;
  for (std::size_t which = how.axes.size(); which-- > 0;) {
    const Coordinates where(b, x, how, which);
    if (where.changes_nothing()) continue;
    if (blends) {
      x = how.antialias ? smooth(b, x, how, where) : interpolate(b, x, how, where);
    } else {
      nearest[where.axis()] = where.nearest();
    }
  }
  return remap(b, x, nearest);
}

}  // namespace tensorkiln::frontends
