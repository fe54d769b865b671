#include "frontends/aten/call.h"
#include "frontends/common/channel_groups.h"

namespace tensorkiln::frontends::aten {
namespace {

Value affine_by_channel(Builder& b, Call& call, Value x) {
  const auto parameter = [&](std::string_view name) {
    return call.has(name) ? MaybeValue(by_channel(b, call.operand(name), b.rank(x))) : std::nullopt;
  };
  const MaybeValue weight = parameter("weight");
  return scale_and_shift(b, x, weight, parameter("bias"));
}

/// The normalised tensor, and if the operator gives them, the mean of `x` over the axes and the
/// reciprocal of its deviation.
Values with_statistics(Builder& b, Call& call, Value normalized, Value x, const Ints& axes) {
  if (call.results().size() == 1) return {normalized};
  const Value mean = b.reduce(ops::Reduction::mean, x, axes);
  const Value centred = b.sub(x, mean);
  const Value variance = b.reduce(ops::Reduction::mean, b.mul(centred, centred), axes);
  const Value scale = b.div(1.0, b.apply(ops::Fn::sqrt, {b.add(variance, call.number("eps"))}));
  const Type& type = call.results()[1];
  return {normalized, b.reshape(mean, type.shape), b.reshape(scale, type.shape)};
}

Values normalize_batch(Builder& b, Call& call) {
  call.ignore({"momentum", "cudnn_enabled"});
  const Value x = call.operand("input");
  const MaybeValue mean = call.optional_operand("running_mean");
  const MaybeValue variance = call.optional_operand("running_var");
  if (call.has("training") && call.flag("training")) {
    TK_SUPPORTED(!mean && !variance,
                 "in 'training' mode it updates its running statistics; call model.eval()");
    Ints axes = row_major(b.rank(x));
    axes.erase(axes.begin() + 1);
    const Value standard = standardize(b, x, axes, call.number("eps"));
    return with_statistics(b, call, affine_by_channel(b, call, standard), x, axes);
  }
  TK_SUPPORTED(mean && variance, "'running_mean' and 'running_var' are needed outside training");
  const MaybeValue weight = call.optional_operand("weight");
  Values results{batch_norm(b, x, *mean, *variance, weight, call.optional_operand("bias"),
                            call.number("eps"))};
  // The CPU gives empty statistics here. After them come the running ones, unchanged.
  if (const Types& types = call.results(); types.size() > 1 && types[1].elements() == 0) {
    results.resize(3, b.full(types[1].shape, 0, types[1].dtype));
    if (types.size() > 3) results.insert(results.end(), {*mean, *variance});
  }
  return results;
}

Values normalize_layer(Builder& b, Call& call) {
  call.ignore({"cudnn_enable"});
  const Value x = call.operand("input");
  const Ints axes = iota(b.rank(x) - std::ssize(call.sizes("normalized_shape")), b.rank(x));
  const Value standard = standardize(b, x, axes, call.number("eps"));
  const MaybeValue weight = call.optional_operand("weight");
  const Value normalized = scale_and_shift(b, standard, weight, call.optional_operand("bias"));
  return with_statistics(b, call, normalized, x, axes);
}

auto normalize_groups(std::string_view count) {
  return [count](Builder& b, Call& call) {
    call.ignore({"cudnn_enabled", "N", "C", "HxW"});  // The last three repeat the input's shape.
    const Value x = call.operand("input");
    const Value by_group = group_channels(b, x, call.size(count));
    const Ints axes = iota(2, b.rank(by_group));
    const Value standard =
        b.reshape(standardize(b, by_group, axes, call.number("eps")), b.shape(x));
    return with_statistics(b, call, affine_by_channel(b, call, standard), by_group, axes);
  };
}

const AtLoad kConverters([] {
  define({"batch_norm", "_native_batch_norm_legit_no_training", "_native_batch_norm_legit.no_stats",
          "_native_batch_norm_legit_functional"},
         normalize_batch);
  define({"layer_norm", "native_layer_norm"}, normalize_layer);
  define({"group_norm"}, normalize_groups("num_groups"));
  define({"native_group_norm"}, normalize_groups("group"));
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
