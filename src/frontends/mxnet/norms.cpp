#include "frontends/common/channel_groups.h"
#include "frontends/common/indexing.h"
#include "frontends/mxnet/shapes.h"

namespace tensorkiln::frontends::mxnet {
namespace {

using ops::Fn;

/// An input with a value for each place along an axis of `x`.
Value parameter(Builder& b, Call& call, std::size_t input, std::string_view name, const Dim& size) {
  const Value vector = b.cast(call.input(input), compute_type(call.result_type()));
  expect_shape(b, vector, name, {size});
  return vector;
}

Value affine(Builder& b, Call& call, Value x, std::int64_t axis) {
  const Value gamma = along(b, parameter(b, call, 1, "gamma", b.size(x, axis)), axis, b.rank(x));
  const Value beta = along(b, parameter(b, call, 2, "beta", b.size(x, axis)), axis, b.rank(x));
  return scale_and_shift(b, x, gamma, beta);
}

Value normalize_batch(Builder& b, Call& call) {
  // Inference uses the moving statistics, whatever these say.
  call.ignore({"momentum", "use_global_stats", "output_mean_var", "ndev", "key"});
  const Value x = call.input(0);
  const std::int64_t axis = b.wrap_axis(x, call.integer("axis", 1));
  const Dim channels = b.size(x, axis);
  MaybeValue gamma;
  if (!call.flag("fix_gamma", true)) gamma = parameter(b, call, 1, "gamma", channels);
  const Value beta = parameter(b, call, 2, "beta", channels);
  const Value mean = parameter(b, call, 3, "moving_mean", channels);
  const Value variance = parameter(b, call, 4, "moving_var", channels);
  const auto normalize = [&](Value channels_second) {
    return batch_norm(b, channels_second, mean, variance, gamma, beta, call.number("eps", 1e-3));
  };
  if (axis == 0) return b.squeeze(normalize(b.unsqueeze(x, 0)), {0});
  if (axis == 1) return normalize(x);
  Ints order = row_major(b.rank(x));
  std::rotate(order.begin() + 1, order.begin() + axis, order.begin() + axis + 1);
  return b.transpose(normalize(b.transpose(x, order)), inverse_permutation(order));
}

Value normalize_layer(Builder& b, Call& call) {
  call.ignore({"output_mean_var"});
  const Value x = call.input(0);
  const std::int64_t axis = b.wrap_axis(x, call.integer("axis", -1));
  return affine(b, call, standardize(b, x, {axis}, call.number("eps", 1e-5)), axis);
}

Value normalize_instance(Builder& b, Call& call) {
  const Value x = call.input(0);
  TK_SUPPORTED(b.rank(x) >= 3, "it needs at least 3 axes; got {}", b.type(x).text());
  return affine(b, call, standardize(b, x, iota(2, b.rank(x)), call.number("eps", 1e-3)), 1);
}

Value normalize_groups(Builder& b, Call& call) {
  call.ignore({"output_mean_var"});
  const Value x = call.input(0);
  const std::int64_t groups = call.integer("num_groups", 1);
  TK_SUPPORTED(groups > 0 && b.size(x, 1).divisible_by(groups),
               "{} groups do not divide {} channels", groups, b.size(x, 1));
  const Value by_group = group_channels(b, x, groups);
  const Value standard =
      standardize(b, by_group, iota(2, b.rank(by_group)), call.number("eps", 1e-5));
  // MXNet 1 has a gamma for each group, and MXNet 2 for each channel.
  return b.size(call.input(1), 0) == groups ? b.reshape(affine(b, call, standard, 1), b.shape(x))
                                            : affine(b, call, b.reshape(standard, b.shape(x)), 1);
}

Value normalize_length(Builder& b, Call& call) {
  const Value x = call.input(0);
  const std::string mode = call.choice("mode", {"instance", "channel", "spatial"});
  const Ints axes = mode == "channel" ? Ints{1} : iota(mode == "spatial" ? 2 : 1, b.rank(x));
  const Value squares = b.reduce(ops::Reduction::sum, b.mul(x, x), axes);
  return b.div(x, b.apply(Fn::sqrt, {b.add(squares, call.number("eps", 1e-10))}));
}

Value normalize_response(Builder& b, Call& call) {
  const Value x = call.input(0);
  expect_rank(b, x, 4);
  const std::int64_t size = call.integer("nsize");
  TK_SUPPORTED(size % 2 == 1, "'nsize' must be odd; got {}", size);
  const Ints pad{size / 2, 0, 0};
  const ops::Pool neighbours{ops::Pooling::sum, {{size, 1, 1}, {1, 1, 1}, {1, 1, 1}, pad, pad}};
  const Value sums = b.squeeze(b.emit(neighbours, {b.unsqueeze(b.mul(x, x), 1)}), {1});
  const Value scaled = b.mul(sums, call.number("alpha", 1e-4) / static_cast<double>(size));
  const Value base = b.add(scaled, call.number("knorm", 2));
  return b.mul(x, b.apply(Fn::pow, {base, -call.number("beta", 0.75)}));
}

const AtLoad kConverters([] {
  define({"BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm", "_contrib_SyncBatchNorm"},
         normalize_batch);
  define({"_contrib_BatchNormWithReLU"},
         [](Builder& b, Call& call) { return b.max(normalize_batch(b, call), 0.0); });
  define({"LayerNorm"}, normalize_layer);
  define({"InstanceNorm"}, normalize_instance);
  define({"GroupNorm"}, normalize_groups);
  define({"L2Normalization"}, normalize_length);
  define({"LRN"}, normalize_response);
});

}  // namespace
}  // namespace tensorkiln::frontends::mxnet
