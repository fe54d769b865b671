#include "frontends/aten/call.h"

namespace tensorkiln::frontends::aten {
namespace {

Value affine_by_channel(Builder& b, Call& call, Value x) {
  const auto parameter = [&](std::string_view name) {
    return call.has(name) ? MaybeValue(by_channel(b, call.operand(name), b.rank(x))) : std::nullopt;
  };
  const MaybeValue weight = parameter("weight");
  return scale_and_shift(b, x, weight, parameter("bias"));
}

Value normalize_batch(Builder& b, Call& call) {
  call.ignore({"momentum", "cudnn_enabled"});
  const Value x = call.operand("input");
  const MaybeValue mean = call.optional_operand("running_mean");
  const MaybeValue variance = call.optional_operand("running_var");
  if (call.has("training") && call.flag("training")) {
    TK_SUPPORTED(!mean && !variance,
                 "in 'training' mode it updates its running statistics; call model.eval()");
    Ints axes = row_major(b.rank(x));
    axes.erase(axes.begin() + 1);
    return affine_by_channel(b, call, standardize(b, x, axes, call.number("eps")));
  }
  TK_SUPPORTED(mean && variance, "'running_mean' and 'running_var' are needed outside training");
  const MaybeValue weight = call.optional_operand("weight");
  return batch_norm(b, x, *mean, *variance, weight, call.optional_operand("bias"),
                    call.number("eps"));
}

Value normalize_layer(Builder& b, Call& call) {
  call.ignore({"cudnn_enable"});
  const Value x = call.operand("input");
  const Ints axes = iota(b.rank(x) - std::ssize(call.sizes("normalized_shape")), b.rank(x));
  const Value standard = standardize(b, x, axes, call.number("eps"));
  const MaybeValue weight = call.optional_operand("weight");
  return scale_and_shift(b, standard, weight, call.optional_operand("bias"));
}

auto normalize_groups(std::string_view count) {
  return [count](Builder& b, Call& call) {
    call.ignore({"cudnn_enabled", "N", "C", "HxW"});  // The last three repeat the input's shape.
    const Value x = call.operand("input");
    const Dim groups = call.size(count);
    Shape grouped = b.shape(x);
    grouped[1] = floor_div(grouped[1], groups);
    grouped.insert(grouped.begin() + 1, groups);
    const Value standard =
        standardize(b, b.reshape(x, grouped), iota(2, std::ssize(grouped)), call.number("eps"));
    return affine_by_channel(b, call, b.reshape(standard, b.shape(x)));
  };
}

const AtLoad kConverters([] {
  define(
      {"batch_norm", "_native_batch_norm_legit_no_training", "_native_batch_norm_legit.no_stats"},
      normalize_batch);
  define({"layer_norm", "native_layer_norm"}, normalize_layer);
  define({"group_norm"}, normalize_groups("num_groups"));
  define({"native_group_norm"}, normalize_groups("group"));
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
