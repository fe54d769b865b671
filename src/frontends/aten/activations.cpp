#include "frontends/aten/call.h"

namespace tensorkiln::frontends::aten {
namespace {

using ops::Fn;

Value hard_tanh(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const Value low = call.operand("min_val");
  return clamp(b, x, low, call.operand("max_val"));
}

Value leaky_relu(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const Value negative = b.mul(x, call.number("negative_slope"));
  return b.select(b.less(0.0, x), x, negative);
}

Value elu(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const double scale = call.number("scale");
  const Value curve = b.apply(Fn::expm1, {b.mul(x, call.number("input_scale"))});
  const Value negative = b.mul(curve, call.number("alpha") * scale);
  return b.apply(Fn::select, {b.less(0.0, x), b.mul(x, scale), negative});
}

Value softplus(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const double beta = call.number("beta");
  const Value scaled = b.mul(x, beta);
  const Value curve = b.div(b.apply(Fn::log1p, {b.apply(Fn::exp, {scaled})}), beta);
  return b.select(b.less(call.number("threshold"), scaled), x, curve);
}

auto along_axis(Value (*function)(Builder&, Value, std::int64_t)) {
  return [function](Builder& b, Call& call) {
    call.ignore({"dtype", "half_to_float"});
    const Value x = call.operand("self");
    const std::int64_t axis = call.integer("dim");
    if (b.type(x).elements() == 0) return x;
    return b.rank(x) > 0 ? function(b, x, axis) : b.reshape(function(b, b.reshape(x, {1}), 0), {});
  };
}

const AtLoad kConverters([] {
  define({"relu"}, [](Builder& b, Call& call) { return b.max(call.operand("self"), 0.0); });
  define({"relu6"},
         [](Builder& b, Call& call) { return clamp(b, call.operand("self"), 0.0, 6.0); });
  define({"hardtanh"}, hard_tanh);
  define({"leaky_relu"}, leaky_relu);
  define({"elu"}, elu);
  define({"softplus"}, softplus);
  define({"hardsigmoid"},
         [](Builder& b, Call& call) { return hard_sigmoid(b, call.operand("self")); });
  define({"hardswish"}, [](Builder& b, Call& call) {
    const Value x = call.operand("self");
    return b.mul(x, hard_sigmoid(b, x));
  });
  define({"silu"}, [](Builder& b, Call& call) {
    const Value x = call.operand("self");
    return b.mul(x, b.apply(Fn::sigmoid, {x}));
  });
  define({"gelu"}, [](Builder& b, Call& call) {
    const Value x = call.operand("self");
    return call.text("approximate") == "tanh" ? gelu_tanh(b, x) : gelu(b, x);
  });
  define({"softmax.int", "_softmax"}, along_axis(softmax));
  define({"log_softmax.int", "_log_softmax"}, along_axis(log_softmax));
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
