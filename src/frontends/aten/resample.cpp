#include "frontends/common/resample.h"

#include <span>

#include "frontends/aten/call.h"
#include "ops/window.h"

namespace tensorkiln::frontends::aten {
namespace {

/// 0 where there is none. One overload has a list, and the other an argument for each axis.
std::vector<double> read_factors(Call& call, std::size_t rank) {
  if (call.has("scale_factors")) return call.numbers("scale_factors");
  const std::array names{"scales_d", "scales_h", rank == 1 ? "scales" : "scales_w"};
  return map(std::span(names).last(rank),
             [&](const char* name) { return call.has(name) ? call.number(name) : 0; });
}

/// 0 if the sizes are equal, and else 1.
Dim differ(const Dim& a, const Dim& b) { return min(max(a - b, b - a), 1); }

/// 0 at the sizes where PyTorch's CPU kernels pass over the factor.
Dim factor_applies(const Resampling& how, const Dim& from, const Dim& to, const Shape& sizes) {
  if (how.antialias || how.interpolation == Interpolation::linear) return differ(from, to);
  if (how.interpolation != Interpolation::nearest || sizes.size() != 2) return 1;
  constexpr std::int64_t kSmallImage = 128;
  return max(sizes[0] + sizes[1] - kSmallImage, 0) + differ(from, to) * differ(from * 2, to);
}

auto upsample(Interpolation interpolation, bool antialias = false) {
  return [=](Builder& b, Call& call) {
    call.ignore({"output_size"});
    const Value x = call.operand(call.has("input") ? "input" : "self");
    const Shape from = ops::spatial(b.shape(x));
    const Shape to = ops::spatial(call.result().shape);
    const std::vector<double> factors = read_factors(call, to.size());
    Resampling how{interpolation, call.has("align_corners") && call.flag("align_corners"),
                   antialias};
    for (std::size_t i = 0; i < to.size(); ++i) {
      ResampledAxis& axis = how.axes.emplace_back(ResampledAxis{to[i]});
      if (factors.at(i) <= 0) continue;
      axis.factor = factors[i];
      axis.factor_applies = factor_applies(how, from[i], to[i], to);
    }
    return resample(b, x, how);
  };
}

const AtLoad kConverters([] {
  define({"upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d"},
         upsample(Interpolation::nearest));
  define({"_upsample_nearest_exact1d", "_upsample_nearest_exact2d", "_upsample_nearest_exact3d"},
         upsample(Interpolation::nearest_exact));
  define({"upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"},
         upsample(Interpolation::linear));
  define({"upsample_bicubic2d"}, upsample(Interpolation::cubic));
  define({"_upsample_bilinear2d_aa"}, upsample(Interpolation::linear, true));
  define({"_upsample_bicubic2d_aa"}, upsample(Interpolation::cubic, true));
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
