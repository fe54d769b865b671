#include "frontends/common/sampling.h"

#include "frontends/aten/call.h"

namespace tensorkiln::frontends::aten {
namespace {

/// For the arguments in which ATen numbers its modes.
template <class T>
T numbered(Call& call, std::string_view name, const std::array<T, 3>& choices) {
  const std::int64_t number = call.integer(name);
  TK_SUPPORTED(number >= 0 && number < std::ssize(choices), "'{}' cannot be {}", name, number);
  return choices[number];
}

Value sample_grid(Builder& b, Call& call) {
  const GridSampling how{numbered<Interpolation>(
                             call, "interpolation_mode",
                             {Interpolation::linear, Interpolation::nearest, Interpolation::cubic}),
                         numbered<Outside>(call, "padding_mode",
                                           {Outside::zeros, Outside::border, Outside::reflection}),
                         call.flag("align_corners")};
  const Value x = call.operand("input");
  return grid_sample(b, x, call.operand("grid"), how);
}

Value align_regions(Builder& b, Call& call) {
  const RoiAlignment how{call.size("pooled_height"), call.size("pooled_width"),
                         call.number("spatial_scale"), call.integer("sampling_ratio"),
                         call.flag("aligned")};
  const Value x = call.operand("input");
  const Value regions = call.operand("rois");
  const Value images = b.squeeze(b.slice(regions, 1, 0, 1), {1});
  return roi_align(b, x, b.slice(regions, 1, 1, 4), images, how);
}

Value convolve_deformed(Builder& b, Call& call) {
  call.ignore({"offset_groups", "mask"});  // The offsets' shape has the first.
  const auto pair = [&](const std::string& name) {
    return Ints{call.integer(name + "_h"), call.integer(name + "_w")};
  };
  const Value x = call.operand("input");
  const Value weight = call.operand("weight");
  const ops::Conv conv{{static_sizes(ops::spatial(b.shape(weight))), pair("stride"),
                        pair("dilation"), pair("pad"), pair("pad")},
                       call.integer("groups")};
  const MaybeValue mask = call.flag("use_mask") ? MaybeValue(call.operand("mask")) : std::nullopt;
  const Value sums = deform_conv(b, x, weight, call.operand("offset"), mask, conv);
  return b.add(sums, by_channel(b, call.operand("bias"), 4));
}

const AtLoad kConverters([] {
  define({"grid_sampler", "grid_sampler_2d", "grid_sampler_3d"}, sample_grid);
  define({"torchvision::roi_align"}, align_regions);
  define({"torchvision::deform_conv2d"}, convolve_deformed);
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
