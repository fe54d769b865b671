#include "frontends/common/channel_groups.h"
#include "frontends/onnx/call.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Fn;
using ops::Reduction;

double epsilon_of(Call& call) { return call.number("epsilon", 1e-5F); }

Value mean_square(Builder& b, Value x, const Ints& axes) {
  return b.reduce(Reduction::mean, b.mul(x, x), axes);
}

/// The input [N, C, ...], with as many channels as its first parameter has.
Value with_channels(Builder& b, Call& call) {
  const Value x = call.operand(0);
  return call.sizes.conform(x, 1, b.type(call.tensor(1)).elements());
}

Value affine_by_channel(Builder& b, Call& call, Value x) {
  const auto parameter = [&](int i) {
    return by_channel(b, call.operand(i, b.dtype(x)), b.rank(x));
  };
  const Value scale = parameter(1);
  return scale_and_shift(b, x, scale, parameter(2));
}

/// In training mode it uses the batch's own statistics, and gives the running ones' next values.
Values normalize_by_batch(Builder& b, Call& call) {
  const Value x = b.widen(call.tensor(0));
  Ints axes = iota(0, b.rank(x));
  axes.erase(axes.begin() + b.wrap_axis(x, 1));
  const Value mean = b.reduce(Reduction::mean, x, axes);
  const double momentum = call.number("momentum", 0.9F);
  const auto next = [&](int input, Value own) {
    const Value old = call.operand(input, b.dtype(x));
    const Value blend = b.add(b.mul(old, momentum), b.mul(b.squeeze(own, axes), 1 - momentum));
    return b.cast(blend, b.dtype(call.tensor(input)));
  };
  const Value y = affine_by_channel(b, call, standardize(b, x, axes, epsilon_of(call)));
  return {b.cast(y, b.dtype(call.tensor(0))), next(3, mean),
          next(4, mean_square(b, b.sub(x, mean), axes))};
}

Results normalize_batch(Builder& b, Call& call) {
  if (call.opset >= 14 && call.flag("training_mode")) return normalize_by_batch(b, call);
  call.ignore({"momentum", "is_test"});
  const Value given = call.operand(0);
  // Without 'spatial', each element of a sample has its own statistics.
  const bool is_flat = b.rank(given) == 1 || (call.opset < 9 && !call.flag("spatial", true));
  const Dim channels = b.type(call.tensor(1)).elements();
  const Value x =
      is_flat ? call.sizes.reshape(given, {b.size(given, 0), channels}) : with_channels(b, call);
  const Values parameters = map(iota(1, 5), [&](std::int64_t i) {
    return b.reshape(call.operand(static_cast<int>(i), b.dtype(x)), {channels});
  });
  const Value y = batch_norm(b, x, parameters[2], parameters[3], parameters[0], parameters[1],
                             epsilon_of(call));
  return is_flat ? b.reshape(y, b.shape(given)) : y;
}

/// Before opset 21, the scale and the bias are by group.
Value normalize_groups(Builder& b, Call& call) {
  call.ignore({"stash_type"});  // Statistics are never taken in less than float32.
  const Value x = call.operand(0);
  const std::int64_t groups = call.integer("num_groups");
  TK_RULE(groups > 0 && b.size(x, 1).divisible_by(groups), "{} channels do not form {} groups",
          b.size(x, 1), groups);
  const Value by_group = group_channels(b, x, groups);
  const Value standard =
      b.reshape(standardize(b, by_group, iota(2, b.rank(by_group)), epsilon_of(call)), b.shape(x));
  const Values parameters = map(iota(1, 3), [&](std::int64_t i) {
    const Value given = b.unsqueeze(call.operand(static_cast<int>(i), b.dtype(x)), -1);
    const Shape repeated{b.size(given, 0), floor_div(b.size(x, 1), b.size(given, 0))};
    return by_channel(b, b.broadcast(given, repeated), b.rank(x));
  });
  return scale_and_shift(b, standard, parameters[0], parameters[1]);
}

Ints trailing_axes(Builder& b, Call& call, Value x) {
  return iota(b.wrap_axis(x, call.integer("axis", -1)), b.rank(x));
}

Results normalize_layer(Builder& b, Call& call) {
  const DType stash = call.type("stash_type", DType::float32);
  const bool gives_statistics = call.wants(1) || call.wants(2);
  // The statistics keep their own type, so then the result is narrowed here.
  const Value x = gives_statistics ? b.widen(call.tensor(0)) : call.operand(0);
  const Ints axes = trailing_axes(b, call, x);
  Value y = standardize(b, x, axes, epsilon_of(call));
  y = call.sizes.apply(Fn::mul, {y, call.operand(1, b.dtype(x))});
  if (call.has(2)) y = call.sizes.apply(Fn::add, {y, call.operand(2, b.dtype(x))});
  if (!gives_statistics) return y;
  const Value mean = b.reduce(Reduction::mean, x, axes);
  const Value variance = b.add(mean_square(b, b.sub(x, mean), axes), epsilon_of(call));
  return Values{b.cast(y, b.dtype(call.tensor(0))), b.cast(mean, stash),
                b.cast(b.div(1.0, b.apply(Fn::sqrt, {variance})), stash)};
}

/// The result has the scale's type.
Value normalize_by_rms(Builder& b, Call& call) {
  call.ignore({"stash_type"});
  const Value scale = call.operand(1);
  const Value x = b.widen(call.tensor(0));
  const Value squares = b.add(mean_square(b, x, trailing_axes(b, call, x)), epsilon_of(call));
  const Value unit = b.mul(x, b.div(1.0, b.apply(Fn::sqrt, {squares})));
  return call.sizes.apply(Fn::mul, {b.cast(unit, b.dtype(scale)), scale});
}

Value normalize_lp(Builder& b, Call& call) {
  const Value x = call.operand(0);
  const std::int64_t order = call.integer("p", 2);
  TK_RULE(order == 1 || order == 2, "'p' must be 1 or 2; got {}", order);
  const Value terms = order == 1 ? b.apply(Fn::abs, {x}) : b.mul(x, x);
  const Value total = b.reduce(Reduction::sum, terms, {call.integer("axis", -1)});
  return b.select(b.equal(total, 0.0), 0.0,
                  b.div(x, order == 1 ? total : b.apply(Fn::sqrt, {total})));
}

Value normalize_mean_and_variance(Builder& b, Call& call) {
  const Value x = call.operand(0);
  const Ints axes = call.integers("axes", Ints{0, 2, 3});
  const Value centred = b.sub(x, b.reduce(Reduction::mean, x, axes));
  return b.div(centred, b.add(b.apply(Fn::sqrt, {mean_square(b, centred, axes)}), 1e-9));
}

Value normalize_response(Builder& b, Call& call) {
  const Value x = call.operand(0);
  const std::int64_t size = call.integer("size");
  TK_RULE(size > 0, "'size' must be positive");
  const Shape shape = b.shape(x);
  const Dim channels = b.size(x, 1);
  const Value squares =
      b.reshape(b.mul(x, x), {shape[0], 1, channels, product(ops::spatial(shape))});
  const ops::Window window{{size, 1}, {1, 1}, {1, 1}, {(size - 1) / 2, 0}, {size / 2, 0}};
  const Value means =
      b.reshape(b.emit(ops::Pool{ops::Pooling::padded_mean, window}, {squares}), shape);
  const Value base = b.add(b.mul(means, call.number("alpha", 1e-4F)), call.number("bias", 1));
  return b.div(x, b.apply(Fn::pow, {base, call.number("beta", 0.75)}));
}

const AtLoad kConverters([] {
  define({"BatchNormalization"}, ">=1", normalize_batch);
  define({"InstanceNormalization"}, ">=1", [](Builder& b, Call& call) {
    const Value x = with_channels(b, call);
    return affine_by_channel(b, call, standardize(b, x, iota(2, b.rank(x)), epsilon_of(call)));
  });
  define({"GroupNormalization"}, ">=18", normalize_groups);
  // ONNX Runtime's optimiser writes it into models of older opsets.
  define({"LayerNormalization"}, ">=1", normalize_layer);
  define({"RMSNormalization"}, ">=23", normalize_by_rms);
  define({"LpNormalization"}, ">=1", normalize_lp);
  define({"MeanVarianceNormalization"}, ">=9", normalize_mean_and_variance);
  define({"LRN"}, ">=1", normalize_response);
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
