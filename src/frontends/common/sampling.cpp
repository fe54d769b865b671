// Coordinates are float64, which no precision setting narrows. Element `i` has its centre at `i`.

#include "frontends/common/sampling.h"

#include "frontends/common/control.h"
#include "frontends/common/indexing.h"
#include "frontends/common/reals.h"
#include "ops/gather.h"
#include "ops/movement.h"

namespace tensorkiln::frontends {
namespace {

using ops::Fn;
using ops::Reduction;

/// One of the elements along an axis that contribute to each sample.
struct Tap {
  Value place;
  MaybeValue weight;
};

/// Combines the weighted elements at all combinations of taps, which are by the last axes of `x`.
/// `images` replaces the first axis.
Value blend(Builder& b, Value x, MaybeValue images, const std::vector<std::vector<Tap>>& axes,
            Fn combine) {
  ops::Gather gather{iota(b.rank(x) - std::ssize(axes), b.rank(x))};
  if (images) gather.axes.insert(gather.axes.begin(), 0);
  const std::int64_t combinations = product(
      map(axes, [](const std::vector<Tap>& taps) { return std::int64_t{std::ssize(taps)}; }));
  MaybeValue total;
  for (std::int64_t combination = 0; combination < combinations; ++combination) {
    Values operands{x};
    if (images) operands.push_back(*images);
    MaybeValue weight;
    std::int64_t rest = combination;
    for (const std::vector<Tap>& taps : axes) {
      const Tap& tap = taps[std::exchange(rest, rest / std::ssize(taps)) % std::ssize(taps)];
      operands.push_back(tap.place);
      if (tap.weight) weight = weight ? b.mul(*weight, *tap.weight) : tap.weight;
    }
    const Value term = scale_and_shift(b, b.emit(gather, operands), weight, std::nullopt);
    total = total ? b.apply(combine, {*total, term}) : term;
  }
  return total.value();
}

Value bring_inside(Builder& b, Value at, const Dim& size, const GridSampling& how) {
  if (how.outside == Outside::zeros) return at;
  const Value last = real(b, size - 1);
  if (how.outside == Outside::reflection) {
    const double margin = how.align_corners ? 0 : 0.5;
    const Value span = b.max(b.add(last, 2 * margin), 1.0);
    const Value phase = b.apply(Fn::rem, {b.apply(Fn::abs, {b.add(at, margin)}), b.mul(span, 2.0)});
    at = b.sub(b.sub(span, b.apply(Fn::abs, {b.sub(phase, span)})), margin);
  }
  return clamp(b, at, 0.0, last);
}

/// For an axis that has a zero at each end if that is what lies outside.
std::vector<Tap> taps_around(Builder& b, Value at, const Dim& size, DType dtype,
                             const GridSampling& how) {
  const auto place = [&](Value whole) {
    return how.outside == Outside::zeros ? place_within(b, b.add(whole, 1.0), size + 2)
                                         : place_within(b, whole, size);
  };
  const bool is_cubic = how.interpolation == Interpolation::cubic;
  if (!is_cubic) at = bring_inside(b, at, size, how);
  if (!is_cubic && how.interpolation != Interpolation::linear) {
    return {{place(b.apply(Fn::round, {at})), std::nullopt}};
  }
  const Value below = b.apply(Fn::floor, {at});
  const int reach = is_cubic ? 2 : 1;
  return map(iota(1 - reach, reach + 1), [&](std::int64_t tap) {
    const Value whole = b.add(below, static_cast<double>(tap));
    const Value distance = b.apply(Fn::abs, {b.sub(at, whole)});
    return Tap{place(is_cubic ? bring_inside(b, whole, size, how) : whole),
               b.cast(filter_weight(b, {how.interpolation}, distance), dtype)};
  });
}

/// Reads [N, C, ...] at coordinates, by spatial axis, that have its rank and one channel.
Value sample(Builder& b, Value x, const Values& coordinates, const GridSampling& how) {
  std::vector<std::vector<Tap>> axes;
  for (int axis = 2; axis < b.rank(x); ++axis) {
    axes.push_back(taps_around(b, coordinates[axis - 2], b.size(x, axis), b.dtype(x), how));
  }
  if (how.outside == Outside::zeros) {
    Shape margins(b.rank(x), 1);
    margins[0] = margins[1] = 0;
    x = b.emit(ops::Pad{margins, margins}, {x});
  }
  return blend(b, x, std::nullopt, axes, Fn::add);
}

/// The bins of every box along one axis. Values broadcast to [K, C, samples, height, width].
class Bins {
 public:
  /// `side` is 0 along the width and 1 along the height.
  Bins(Builder& b, Value x, Value boxes, const RoiAlignment& how, int side)
      : b_(b), dtype_(b.dtype(x)), size_(b.size(x, -1 - side)) {
    const auto corner = [&](int column) {
      const Value given = b.reshape(b.slice(boxes, 1, column, 1), {b.size(boxes, 0), 1, 1, 1, 1});
      return b.cast(b.sub(b.mul(given, how.scale), how.aligned ? 0.5 : 0), DType::float64);
    };
    const Dim& bins = side == 0 ? how.width : how.height;
    const Value first = corner(side);
    Value extent = rounded(b, b.sub(corner(side + 2), first), dtype_);
    if (!how.aligned) extent = b.max(extent, 1.0);
    length_ = rounded(b, b.div(extent, real(b, bins)), dtype_);
    starts_ = b.add(first, b.mul(along(b, reals(b, bins), 4 - side, 5), length_));
    // A box with no finite size has no samples, or they would never end.
    samples_ = how.sampling_ratio > 0 ? real(b, how.sampling_ratio)
                                      : b.select(b.less(length_, 0x1p31),
                                                 b.max(b.apply(Fn::ceil, {length_}), 0.0), 0.0);
  }

  Value samples() const { return samples_; }

  /// Their weights are 0 if the box has no such sample, or it is more than one element outside.
  std::vector<Tap> taps(Value sample) const {
    const Value step = b_.div(length_, b_.max(samples_, 1.0));
    const Value given = rounded(b_, b_.add(starts_, b_.mul(b_.add(sample, 0.5), step)), dtype_);
    const Value is_near = b_.equal(given, clamp(b_, given, -1.0, real(b_, size_)));
    const Value counts = b_.apply(Fn::bit_and, {is_near, b_.less(sample, samples_)});
    const Value at = clamp(b_, given, 0.0, real(b_, size_ - 1));
    const Value below = b_.apply(Fn::floor, {at});
    const Value fraction = b_.sub(at, below);
    const auto tap = [&](Value whole, Value weight) {
      return Tap{place_within(b_, whole, size_), b_.cast(b_.select(counts, weight, 0.0), dtype_)};
    };
    return {tap(below, b_.sub(1.0, fraction)), tap(b_.add(below, 1.0), fraction)};
  }

 private:
  Builder& b_;
  DType dtype_;
  Dim size_;
  Value length_;
  Value starts_;
  Value samples_;
};

}  // namespace

Value spell_grid_sample(Builder& b, Value x, Value grid, const GridSampling& how) {
  const int axes = b.rank(x) - 2;
  TK_RULE(axes >= 1 && b.rank(grid) == b.rank(x) && b.size(grid, -1) == axes,
          "the grid {} does not fit the image {}", b.type(grid).text(), b.type(x).text());
  Shape points(b.shape(grid).begin(), b.shape(grid).end() - 1);
  points.insert(points.begin() + 1, 1);
  const Values coordinates = map(iota(0, axes), [&](std::int64_t axis) {
    const Value given = b.reshape(b.slice(grid, -1, axes - 1 - axis, 1), points);
    const Value span = real(b, b.size(x, axis + 2) - (how.align_corners ? 1 : 0));
    const Value at = b.mul(b.add(given, 1.0), b.cast(b.mul(span, 0.5), b.dtype(grid)));
    return b.cast(how.align_corners ? at : b.sub(at, 0.5), DType::float64);
  });
  return sample(b, x, coordinates, how);
}

Value roi_align(Builder& b, Value x, Value boxes, Value images, const RoiAlignment& how) {
  TK_RULE(b.rank(x) == 4, "the image must have 4 axes; got {}", b.type(x).text());
  TK_RULE(b.rank(boxes) == 2 && b.size(boxes, 1) == 4, "the boxes must be [K, 4]; got {}",
          b.type(boxes).text());
  const Bins columns(b, x, boxes, how, 0);
  const Bins rows(b, x, boxes, how, 1);
  const Value source = b.unsqueeze(x, 2);
  const Value image = along(b, b.cast(images, DType::int64), 0, 5);
  const Fn combine = how.takes_max ? Fn::max : Fn::add;
  const auto read = [&](Value row, Value column) {
    return blend(b, source, image, {rows.taps(row), columns.taps(column)}, combine);
  };
  const auto row_and_column = [&](Value number, Value across) {
    const Value row = b.apply(Fn::floor, {b.div(number, across)});
    return std::pair(row, b.sub(number, b.mul(row, across)));
  };

  Value total;
  if (how.sampling_ratio > 0) {
    const Value numbers = along(b, reals(b, how.sampling_ratio * how.sampling_ratio), 2, 5);
    const auto [row, column] = row_and_column(numbers, columns.samples());
    total = b.reduce(how.takes_max ? Reduction::max : Reduction::sum, read(row, column), {2});
  } else {
    // One trip for each sample of the largest bin, so that memory does not grow with the boxes.
    const auto most = [&](const Bins& bins) {
      return b.max(b.reduce(Reduction::max, bins.samples(), row_major(5), false), 1.0);
    };
    const Value across = most(columns);
    const Value trips = b.mul(most(rows), across);
    const Block step = [&](const Values& carried) {
      const auto [row, column] = row_and_column(carried[1], across);
      const Value is_taken =
          b.apply(Fn::bit_and, {b.less(row, rows.samples()), b.less(column, columns.samples())});
      const Value combined = b.apply(combine, {carried[2], read(row, column)});
      const Value next = b.add(carried[1], 1.0);
      return Values{b.less(next, trips), next, b.select(is_taken, combined, carried[2])};
    };
    const Value zero = real(b, 0);
    const Value one = real(b, 1);
    total = repeat_while(b, {b.less(one, trips), one, read(zero, zero)}, step)[2];
  }
  if (!how.takes_max) {
    const Value count = b.max(b.mul(rows.samples(), columns.samples()), 1.0);
    total = b.mul(total, b.cast(b.div(1.0, count), b.dtype(x)));
  }
  return b.squeeze(total, {2});
}

Value deform_conv(Builder& b, Value x, Value weight, Value offsets, MaybeValue mask,
                  const ops::Conv& conv) {
  const ops::Window& window = conv.window;
  const int axes = window.rank();
  const Shape results = ops::spatial(window.slide(b.shape(x)));
  const std::int64_t taps = product(window.size);
  const std::int64_t groups = b.size(offsets, 1).value() / (taps * axes);
  TK_RULE(
      groups > 0 && b.size(offsets, 1) == groups * taps * axes && b.size(x, 1).divisible_by(groups),
      "the offsets {} do not fit {} taps and {} channels", b.type(offsets).text(), taps,
      b.size(x, 1));
  const Dim images = b.size(x, 0) * groups;
  const auto with_results = [&](Shape shape) {
    shape.insert(shape.end(), results.begin(), results.end());
    return shape;
  };
  // The taps share the first spatial axis with the results.
  Shape points = with_results({images, 1});
  points[2] = points[2] * taps;

  const Value moves = b.reshape(offsets, with_results({images, taps, axes}));
  const int rank = b.rank(moves);
  std::int64_t later_taps = taps;
  const Values coordinates = map(iota(0, axes), [&](std::int64_t axis) {
    later_taps /= window.size[axis];
    const Value tap = b.apply(Fn::rem, {b.div(counting(b, taps), static_cast<double>(later_taps)),
                                        static_cast<double>(window.size[axis])});
    const Value starts = counting(b, results[axis], -window.pad_before[axis], window.stride[axis]);
    const Value unmoved =
        b.add(along(b, b.mul(tap, static_cast<double>(window.dilation[axis])), 1, rank),
              along(b, starts, axis + 3, rank));
    const Value at = b.add(b.cast(unmoved, b.dtype(x)), b.slice(moves, 2, axis, 1));
    return b.reshape(b.cast(at, DType::float64), points);
  });
  Shape grouped = b.shape(x);
  grouped[0] = images;
  grouped[1] = floor_div(grouped[1], Dim(groups));
  Value columns = sample(b, b.reshape(x, grouped), coordinates, {});
  if (mask) columns = b.mul(columns, b.reshape(*mask, points));

  const Ints ones(axes, 1);
  const Ints none(axes, 0);
  Shape flat(axes + 2, 1);
  flat[0] = b.size(weight, 0);
  flat[1] = b.size(weight, 1) * taps;
  return b.emit(ops::Conv{{ones, ones, ones, none, none}, conv.groups},
                {b.reshape(columns, with_results({b.size(x, 0), b.size(x, 1) * taps})),
                 b.reshape(weight, flat)});
}

}  // namespace tensorkiln::frontends
