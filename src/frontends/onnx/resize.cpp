// ONNX's rules for placing and weighing samples are its own, and more than PyTorch's, so this does
// not go through common/resample.h. It ends in the same gathers and sums.

#include "frontends/common/indexing.h"
#include "frontends/common/reals.h"
#include "frontends/onnx/axes.h"
#include "frontends/onnx/casts.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Fn;

struct Method {
  std::string filter;
  std::string frame = "asymmetric";
  std::string rounding = "towards_input";  ///< Before opset 11: down to enlarge, up to shrink.
  double cubic = -0.75;
  bool excludes_outside = false;
  bool antialiases = false;
  double extrapolation = 0;

  int reach() const { return filter == "cubic" ? 2 : 1; }
};

/// Its values are float64 of rank 0, which no precision setting narrows.
struct Axis {
  std::int64_t axis;
  Dim from;
  Dim to;
  Value scale;
  Value length;  ///< Of the result. ONNX's reference takes it before it is made whole.
  Value region_start;
  Value region_end;
};

/// Where the results lie, in a frame where element `i` is at `i`.
Value coordinates(Builder& b, const Method& how, const Axis& axis) {
  const Value places = reals(b, axis.to);
  const Value last = real(b, axis.from - 1);
  const Value is_single = b.apply(Fn::less_equal, {axis.length, 1.0});
  if (how.frame == "asymmetric") return rounded(b, b.div(places, axis.scale));
  if (how.frame == "align_corners" || how.frame == "tf_crop_and_resize") {
    const Value span = b.mul(b.sub(axis.region_end, axis.region_start), last);
    const Value middle = b.mul(span, how.frame == "align_corners" ? 0.0 : 0.5);
    const Value offsets =
        b.select(is_single, middle, b.div(b.mul(places, span), b.sub(axis.length, 1.0)));
    return rounded(b, b.add(offsets, b.mul(axis.region_start, last)));
  }
  const Value centres = rounded(b, b.div(b.add(places, 0.5), axis.scale));
  if (how.frame == "tf_half_pixel_for_nn") return centres;
  const Value shifted = b.sub(centres, 0.5);
  if (how.frame == "pytorch_half_pixel") return b.select(is_single, 0.0, shifted);
  if (how.frame == "half_pixel") return shifted;
  // Measured from the centre, so that a result which lies there is exactly there on every target.
  const Value from_centre = b.sub(places, b.mul(real(b, axis.to - 1), 0.5));
  return b.add(b.mul(last, 0.5), b.div(from_centre, axis.scale));
}

Value is_outside(Builder& b, Value at, const Axis& axis) {
  return b.apply(Fn::bit_or, {b.less(at, 0.0), b.less(real(b, axis.from - 1), at)});
}

Value nearest(Builder& b, const Method& how, const Axis& axis, Value at) {
  const auto down = [&](double shift) { return b.apply(Fn::floor, {b.add(at, shift)}); };
  const auto up = [&](double shift) { return b.apply(Fn::ceil, {b.sub(at, shift)}); };
  if (how.rounding == "floor") return down(0);
  if (how.rounding == "ceil") return up(0);
  if (how.rounding == "round_prefer_ceil") return down(0.5);
  if (how.rounding == "round_prefer_floor") return up(0.5);
  return b.select(b.less(axis.scale, 1.0), up(0), down(0));
}

/// Of the elements at `places`, for results that are `offsets` away in widths of the filter.
Value weight(Builder& b, const Method& how, const Axis& axis, Value places, Value offsets) {
  const Value t = b.min(b.apply(Fn::abs, {offsets}), static_cast<double>(how.reach()));
  Value result = b.sub(1.0, t);
  if (how.filter == "cubic") {  // Keys's kernel, in factors.
    const Value near = b.sub(b.mul(b.sub(b.mul(t, how.cubic + 2), 1.0), t), 1.0);
    const Value far = b.mul(b.mul(b.sub(t, 2.0), b.sub(t, 2.0)), how.cubic);
    result = b.mul(b.sub(t, 1.0), b.select(b.less(t, 1.0), near, far));
  }
  return how.excludes_outside ? b.select(is_outside(b, places, axis), 0.0, result) : result;
}

Value interpolate(Builder& b, Value x, const Method& how, const Axis& axis, Value at) {
  const Value below = b.apply(Fn::floor, {at});
  const Values places = map(iota(1 - how.reach(), how.reach() + 1), [&](std::int64_t tap) {
    return b.add(below, static_cast<double>(tap));
  });
  const Values weights =
      map(places, [&](Value place) { return weight(b, how, axis, place, b.sub(at, place)); });
  Value total = weights[0];
  for (std::size_t i = 1; i < weights.size(); ++i) total = b.add(total, weights[i]);
  MaybeValue sum;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const Value share =
        b.cast(how.excludes_outside ? b.div(weights[i], total) : weights[i], b.dtype(x));
    const Value term = b.mul(remap(b, x, {{axis.axis, place_within(b, places[i], axis.from)}}),
                             along(b, share, axis.axis, b.rank(x)));
    sum = sum ? b.add(*sum, term) : term;
  }
  return sum.value();
}

/// The filter widens as the axis shrinks, so it is applied as a matrix.
Value smooth(Builder& b, Value x, const Method& how, const Axis& axis, Value at) {
  const Dim margin =
      how.excludes_outside ? 0 : ceil_div(axis.from, at_least(axis.to, 1)) * 2 * how.reach();
  const Value places = reals(b, axis.from + margin * 2, 0 - margin);
  const Value column = b.unsqueeze(places, 1);
  const Value weights =
      weight(b, how, axis, column, b.mul(b.sub(column, at), b.min(axis.scale, 1.0)));
  const Value shares = b.div(weights, b.reduce(ops::Reduction::sum, weights, {0}));
  if (margin != 0) x = remap(b, x, {{axis.axis, place_within(b, places, axis.from)}});
  const Value lines = matmul(b, b.swap_axes(x, axis.axis, -1), b.cast(shares, b.dtype(x)));
  return b.swap_axes(lines, axis.axis, -1);
}

Value resample(Builder& b, Value given, const Method& how, const std::vector<Axis>& axes) {
  const bool blends = how.filter != "nearest";
  const bool is_rounded = blends && !is_float(b.dtype(given));
  Value x = is_rounded ? b.cast(given, DType::float64) : given;
  std::map<std::int64_t, Value> places;
  MaybeValue outside;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const Value at = coordinates(b, how, *axis);
    if (blends) {
      x = how.antialiases ? smooth(b, x, how, *axis, at) : interpolate(b, x, how, *axis, at);
    } else {
      places[axis->axis] = place_within(b, nearest(b, how, *axis, at), axis->from);
    }
    if (how.frame != "tf_crop_and_resize") continue;
    const Value beyond = along(b, is_outside(b, at, *axis), axis->axis, b.rank(x));
    outside = outside ? b.apply(Fn::bit_or, {*outside, beyond}) : beyond;
  }
  x = remap(b, x, places);
  if (outside) x = b.select(*outside, how.extrapolation, x);
  return is_rounded ? round_to(b, x, element_of(b.dtype(given))).tensor.value() : x;
}

/// What a node asks for: scales or sizes, and perhaps a region, for some of the axes.
struct Request {
  Ints axes;
  MaybeValue scales = {};
  MaybeValue sizes = {};
  MaybeValue region = {};
  std::string aspect = "stretch";
};

/// The axes that change.
std::vector<Axis> plan_axes(Builder& b, Call& call, Value x, const Request& request) {
  const auto count = std::ssize(request.axes);
  TK_RULE(request.scales.has_value() != request.sizes.has_value(),
          "it needs either scales or sizes");
  const Value asked = request.sizes ? *request.sizes : *request.scales;
  TK_RULE(b.shape(asked) == Shape{count} &&
              (!request.region || b.shape(*request.region) == Shape{2 * count}),
          "its scales, sizes or region are not for {} axes", count);
  const Shape from = pick(b.shape(x), request.axes);
  const Value old_lengths = b.cast(call.sizes.vector(from), DType::float64);
  Value lengths = b.cast(asked, DType::float64);
  Value scales = request.sizes ? rounded(b, b.div(lengths, old_lengths)) : lengths;
  if (request.sizes && request.aspect != "stretch") {
    const auto kind = request.aspect == "not_larger" ? ops::Reduction::min : ops::Reduction::max;
    scales = b.broadcast(b.reduce(kind, scales, {0}), {count});
  }
  Value whole = asked;
  if (request.scales || request.aspect != "stretch") {
    lengths = rounded(b, b.mul(old_lengths, scales));
    whole = b.cast(b.add(lengths, request.sizes ? 0.5 : 0.0), DType::int64);
  }
  const Shape to = call.sizes.read(whole, map(from, std::mem_fn(&Dim::opt)));

  std::vector<Axis> axes;
  for (std::int64_t i = 0; i < count; ++i) {
    const Value start = request.region ? element_at(b, *request.region, i) : real(b, 0);
    const Value end = request.region ? element_at(b, *request.region, count + i) : real(b, 1);
    const Value scale = element_at(b, scales, i);
    const bool keeps_scale =
        (request.sizes && request.aspect == "stretch") || call.sizes.known(scale) == Shape{1};
    if (to[i] == from[i] && keeps_scale && call.sizes.known(start) == Shape{0} &&
        call.sizes.known(end) == Shape{1}) {
      continue;
    }
    const Value length =
        call.surroundings.is_from_pytorch() ? real(b, to[i]) : element_at(b, lengths, i);
    axes.push_back({request.axes[i], from[i], to[i], scale, length, start, end});
  }
  return axes;
}

Value resize(Builder& b, Call& call) {
  const Value x = call.operand(0);
  // Opset 11 has no way to leave an input out but to give it no elements.
  const auto given = [&](int input, DType dtype) {
    const MaybeValue value = call.optional_operand(input, dtype);
    return value && b.type(*value).elements() != 0 ? value : std::nullopt;
  };
  const Method how{
      call.choice("mode", {"nearest", "linear", "cubic"}),
      call.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      call.number("cubic_coeff_a", -0.75),
      call.flag("exclude_outside"),
      call.flag("antialias"),
      call.number("extrapolation_value", 0)};
  Request request{
      wrap_axes(call.integers("axes", iota(0, b.rank(x))), b.rank(x)), given(2, DType::float64),
      given(3, DType::int64), given(1, DType::float64),
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})};
  if (how.frame != "tf_crop_and_resize") request.region.reset();
  return resample(b, x, how, plan_axes(b, call, x, request));
}

Value upsample(Builder& b, Call& call) {
  const Value x = call.operand(0);
  const Method how{call.choice("mode", {"nearest", "linear", "bilinear"})};
  Request request{iota(0, b.rank(x))};
  if (call.opset < 9) {
    const auto piece = [&](double scale) { return b.full({1}, scale, DType::float64); };
    request.scales = b.concat(map(call.numbers("scales"), piece), 0);
  } else {
    request.scales = call.operand(1, DType::float64);
  }
  return resample(b, x, how, plan_axes(b, call, x, request));
}

const AtLoad kConverters([] {
  define({"Upsample"}, ">=7", upsample);
  define({"Resize"}, ">=10,<11", upsample);
  define({"Resize"}, ">=11", resize);
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
