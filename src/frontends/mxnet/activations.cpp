#include "frontends/mxnet/shapes.h"

namespace tensorkiln::frontends::mxnet {
namespace {

using ops::Fn;

/// Written so that no large input overflows.
Value softplus(Builder& b, Value x) {
  const Value decay = b.apply(Fn::exp, {b.apply(Fn::neg, {b.apply(Fn::abs, {x})})});
  return b.add(b.max(x, 0.0), b.apply(Fn::log1p, {decay}));
}

Value softsign(Builder& b, Value x) { return b.div(x, b.add(b.apply(Fn::abs, {x}), 1.0)); }

Value activate(Builder& b, Call& call) {
  const Value x = call.input(0);
  TK_SUPPORTED(call.has("act_type"), "the attribute 'act_type' is missing");
  const std::string type =
      call.choice("act_type", {"relu", "sigmoid", "tanh", "softrelu", "softsign"});
  if (type == "relu") return b.max(x, 0.0);
  if (type == "softrelu") return softplus(b, x);
  if (type == "softsign") return softsign(b, x);
  return b.apply(type == "tanh" ? Fn::tanh : Fn::sigmoid, {x});
}

Value leak(Builder& b, Call& call) {
  const Value x = call.input(0);
  const std::string type =
      call.choice("act_type", {"leaky", "prelu", "rrelu", "elu", "selu", "gelu"});
  const double slope = call.number("slope", 0.25);
  const double mean_slope =
      (call.number("lower_bound", 0.125) + call.number("upper_bound", 0.334)) / 2;
  if (type == "gelu") return gelu(b, x);

  const auto below_zero = [&](Value curve, Builder::Term factor) {
    return b.select(b.less(0.0, x), x, b.mul(curve, factor));
  };
  if (type == "prelu") {
    const Value gamma = call.operand(1);
    return below_zero(
        x, b.rank(gamma) == 1 && b.rank(x) > 1 ? by_channel(b, gamma, b.rank(x)) : gamma);
  }
  if (type == "elu") return below_zero(b.apply(Fn::expm1, {x}), slope);
  if (type == "selu") {
    constexpr double kAlpha = 1.6732632423543772;
    constexpr double kScale = 1.0507009873554805;
    return b.mul(below_zero(b.apply(Fn::expm1, {x}), kAlpha), kScale);
  }
  return below_zero(x, type == "rrelu" ? mean_slope : slope);
}

Value drop_out(Builder& /*b*/, Call& call) {
  call.ignore({"axes"});
  const bool drops = call.number("p", 0.5) > 0;
  TK_SUPPORTED(call.choice("mode", {"training", "always"}) == "training" || !drops,
               "with mode 'always' it is random at inference too, and an engine is not; use mode "
               "'training' to leave it out");
  return call.input(0);
}

const AtLoad kConverters([] {
  define({"Activation"}, activate);
  define({"LeakyReLU"}, leak);
  define({"Dropout"}, drop_out);
  define({"relu"}, [](Builder& b, Call& call) { return b.max(call.input(0), 0.0); });
  define({"softsign"}, [](Builder& b, Call& call) { return softsign(b, call.input(0)); });
  define({"hard_sigmoid"}, [](Builder& b, Call& call) {
    const Value scaled = b.mul(call.input(0), call.number("alpha", 0.2));
    return clamp(b, b.add(scaled, call.number("beta", 0.5)), 0.0, 1.0);
  });
  define({"clip"}, [](Builder& b, Call& call) {
    return clamp(b, call.input(0), call.number("a_min"), call.number("a_max"));
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::mxnet
