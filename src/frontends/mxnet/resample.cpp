#include "frontends/common/sampling.h"
#include "frontends/common/transposed_conv.h"
#include "frontends/mxnet/shapes.h"

namespace tensorkiln::frontends::mxnet {
namespace {

Value image(Builder& b, Call& call, std::size_t input) {
  const Value x = call.input(input);
  expect_rank(b, x, 4);
  return x;
}

Value upsample_nearest(Builder& b, Call& call, std::int64_t scale) {
  const bool sums = call.choice("multi_input_mode", {"concat", "sum"}) == "sum";
  const Dim height = b.size(image(b, call, 0), 2) * scale;
  const Dim width = b.size(call.input(0), 3) * scale;
  Values results = map(call.operands(), [&](Value x) {
    expect_rank(b, x, 4);
    const std::int64_t own = height.opt() / std::max<std::int64_t>(b.size(x, 2).opt(), 1);
    x = repeat_elements(b, repeat_elements(b, x, 2, own), 3, own);
    return assume_sizes(b, x, {height, width});
  });
  if (!sums) return results.size() == 1 ? results[0] : b.concat(results, 1);
  results = with_one_shape(b, results);
  return std::accumulate(results.begin() + 1, results.end(), results[0],
                         [&](Value sum, Value x) { return b.add(sum, x); });
}

Value upsample(Builder& b, Call& call) {
  call.ignore({"num_args", "num_filter"});  // They repeat the number of inputs and of channels.
  const std::int64_t scale = call.integer("scale");
  TK_SUPPORTED(scale >= 1, "'scale' must be 1 or more; got {}", scale);
  if (call.choice("sample_type", {"nearest", "bilinear"}) == "nearest") {
    return upsample_nearest(b, call, scale);
  }
  call.ignore({"multi_input_mode"});
  const Value x = image(b, call, 0);
  const std::int64_t size = 2 * scale - scale % 2;
  const Ints pad(2, scale / 2);
  const Value weight = call.operand(1);
  expect_shape(b, weight, "weight", {b.size(x, 1), 1, size, size});
  const ops::Conv conv{{{size, size}, {scale, scale}, {1, 1}, pad, pad}, b.size(x, 1).value()};
  return transposed_conv(b, x, weight, conv, {0, 0});
}

/// The product in float32, rounded down.
Dim scale_size(const Dim& size, double scale) {
  constexpr std::int64_t kDenominator = 1024;
  TK_SUPPORTED(scale > 0 && scale <= 1 << 16, "a scale of {} is out of range", scale);
  if (size.is_static()) {
    return static_cast<std::int64_t>(static_cast<float>(scale) * static_cast<float>(size.value()));
  }
  const double numerator = scale * kDenominator;
  TK_SUPPORTED(numerator == std::trunc(numerator), "a size that varies cannot be scaled by {}",
               scale);
  return floor_div(size * static_cast<std::int64_t>(numerator), kDenominator);
}

Dim resized(Call& call, const std::string& mode, const Dim& size, const std::string& side) {
  const Dim odd = size - floor_div(size, 2) * 2;
  if (mode == "to_even_down") return size - odd;
  if (mode == "to_even_up") return size + odd;
  if (mode == "to_odd_down") return size + odd - 1;
  if (mode == "to_odd_up") return size - odd + 1;
  if (mode == "odd_scale") return scale_size(size - odd, call.number("scale_" + side)) + odd;
  // The height's scale decides for both sides.
  return call.has("scale_height") ? scale_size(size, call.number("scale_" + side))
                                  : call.integer(side, 1);
}

Value resize(Builder& b, Call& call) {
  call.ignore({"height", "width", "scale_height", "scale_width"});  // Each mode has its own.
  Value x = image(b, call, 0);
  const std::string mode = call.choice("mode", {"size", "like", "odd_scale", "to_even_down",
                                                "to_even_up", "to_odd_down", "to_odd_up"});
  const bool aligns_corners = call.flag("align_corners", true);
  Resampling how{Interpolation::linear, aligns_corners};
  for (const int axis : {2, 3}) {
    const Dim size = mode == "like"
                         ? b.size(image(b, call, 1), axis)
                         : resized(call, mode, b.size(x, axis), axis == 2 ? "height" : "width");
    TK_SUPPORTED(size.opt() > 0, "its result would have a size of {}", size);
    if (!aligns_corners && size.bounds().min <= 1) {
      // A single result is the first element, not the middle.
      x = b.slice(x, axis, 0, min(b.size(x, axis), 1 + (size - 1) * b.size(x, axis)));
    }
    how.axes.push_back({size});
  }
  return resample(b, x, how);
}

Value crop(Builder& b, Call& call) {
  call.ignore({"num_args"});
  Value x = image(b, call, 0);
  const Shape stated = to_shape(call.per_axis("h_w", 2, 0));
  const Shape sizes = call.input_count() == 2 ? ops::spatial(b.shape(image(b, call, 1))) : stated;
  const Ints offsets = call.per_axis("offset", 2, 0);
  const bool centred = call.flag("center_crop", false);
  for (const int i : {0, 1}) {
    const Dim start = centred ? floor_div(b.size(x, i + 2) - sizes[i], 2) : offsets[i];
    x = checked_slice(b, x, i + 2, start, sizes[i]);
  }
  return x;
}

Value sample_grid(Builder& b, Call& call) {
  const Value x = image(b, call, 0);
  const Value grid = b.transpose(call.operand(1), {0, 2, 3, 1});
  return grid_sample(b, x, grid, {Interpolation::linear, Outside::zeros, true});
}

Value align_regions(Builder& b, Call& call) {
  TK_SUPPORTED(!call.flag("position_sensitive", false), "'position_sensitive' is not supported");
  const Value x = image(b, call, 0);
  const Value regions = call.operand(1);
  expect_shape(b, regions, "rois", {b.size(regions, 0), 5});
  const Ints bins = call.per_axis("pooled_size", 2, 0);
  TK_SUPPORTED(bins[0] > 0 && bins[1] > 0, "'pooled_size' must be positive");
  const RoiAlignment how{bins[0], bins[1], call.number("spatial_scale"),
                         call.integer("sample_ratio", -1), call.flag("aligned", false)};
  // A region of a negative image is padding, and gives zeros.
  const Value images = as_vector(b, b.cast(b.slice(regions, 1, 0, 1), DType::int64));
  const Value pooled = roi_align(b, x, b.slice(regions, 1, 1, 4), b.max(images, 0.0), how);
  return b.select(by_channel(b, b.less(images, 0.0), 5), 0.0, pooled);
}

const AtLoad kConverters([] {
  define({"UpSampling"}, upsample);
  define({"_contrib_BilinearResize2D"}, resize);
  define({"Crop"}, crop);
  define({"BilinearSampler"}, sample_grid);
  define({"_contrib_ROIAlign"}, align_regions);
});

}  // namespace
}  // namespace tensorkiln::frontends::mxnet
