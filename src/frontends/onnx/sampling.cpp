#include "frontends/common/sampling.h"

#include "frontends/common/indexing.h"
#include "frontends/common/reals.h"
#include "frontends/onnx/windows.h"

namespace tensorkiln::frontends::onnx {
namespace {

Value sample_grid(Builder& b, Call& call) {
  const Value x = call.operand(0);
  const Value grid = call.operand(1, b.dtype(x));
  TK_REQUIRE(UnsupportedError, is_float(b.dtype(x)), "its input must have a floating-point type");
  TK_RULE(b.rank(x) >= 3 && b.rank(grid) == b.rank(x), "{} is not a grid for {}",
          b.type(grid).text(), b.type(x).text());
  const std::string mode =
      call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string outside = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const GridSampling how{mode == "nearest"         ? Interpolation::nearest
                         : mode.ends_with("cubic") ? Interpolation::cubic
                                                   : Interpolation::linear,
                         outside == "zeros"    ? Outside::zeros
                         : outside == "border" ? Outside::border
                                               : Outside::reflection,
                         call.flag("align_corners")};
  const Value points =
      call.sizes.conform(call.sizes.conform(grid, 0, b.size(x, 0)), -1, b.rank(x) - 2);
  return grid_sample(b, x, points, how);
}

Value affine_grid(Builder& b, Call& call) {
  const Value given = call.operand(0);
  const Shape shape = call.sizes.read(call.operand(1, DType::int64));
  TK_RULE(shape.size() == 4 || shape.size() == 5, "its size must have 4 or 5 elements");
  const Shape sizes = ops::spatial(shape);
  const auto rank = static_cast<int>(sizes.size());
  const Value theta = call.sizes.conform(given, {shape[0], rank, rank + 1});
  Shape spread(rank + 2, 1);
  spread.front() = shape[0];
  spread.back() = rank;
  const auto column = [&](int i) { return b.reshape(b.slice(theta, 2, i, 1), spread); };
  const bool aligns_corners = call.flag("align_corners");
  Value grid = column(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Dim& size = sizes[axis];
    const Value steps = reals(b, size, 1 - size, 2);
    const Value span = real(b, aligns_corners ? at_least(size - 1, 1) : size);
    const Value line = along(b, b.cast(b.div(steps, span), b.dtype(theta)), axis + 1, rank + 2);
    grid = b.add(grid, b.mul(line, column(rank - 1 - axis)));
  }
  return grid;
}

Value align_regions(Builder& b, Call& call) {
  const Value x = call.operand(0);
  const Value images = call.operand(2, DType::int64);
  TK_RULE(b.rank(x) == 4 && b.rank(images) == 1,
          "it needs images with four axes, and a vector of indices");
  const RoiAlignment how{
      call.integer("output_height", 1),
      call.integer("output_width", 1),
      call.number("spatial_scale", 1),
      call.integer("sampling_ratio", 0),
      call.opset >= 16 && call.choice("coordinate_transformation_mode",
                                      {"half_pixel", "output_half_pixel"}) == "half_pixel",
      call.choice("mode", {"avg", "max"}) == "max"};
  return roi_align(b, x, call.sizes.conform(call.operand(1), {b.size(images, 0), 4}), images, how);
}

Value convolve_deformed(Builder& b, Call& call) {
  const Value x = call.operand(0);
  const Value weight = call.operand(1);
  const ops::Conv conv{read_window(call, kernel_size(b, call, weight)), call.integer("group", 1)};
  Shape shape = conv.infer({b.type(x), b.type(weight)}).shape;
  shape[1] = Dim(call.integer("offset_group", 1)) * product(conv.window.size);
  const MaybeValue mask =
      call.has(4) ? MaybeValue(call.sizes.conform(call.operand(4), shape)) : std::nullopt;
  shape[1] = shape[1] * conv.window.rank();
  const Value sums =
      deform_conv(b, x, weight, call.sizes.conform(call.operand(2), shape), mask, conv);
  return call.has(3) ? b.add(sums, by_channel(b, call.operand(3), b.rank(x))) : sums;
}

const AtLoad kConverters([] {
  define({"GridSample"}, ">=16", sample_grid);
  define({"AffineGrid"}, ">=20", affine_grid);
  define({"RoiAlign"}, ">=10", align_regions);
  define({"DeformConv"}, ">=19", convolve_deformed);
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
