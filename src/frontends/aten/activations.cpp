#include "frontends/aten/call.h"
#include "frontends/common/formulas.h"

namespace tensorkiln::frontends::aten {
namespace {

using ops::Fn;

Value hard_tanh(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const Value low = call.operand("min_val");
  return clamp(b, x, low, call.operand("max_val"));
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
  define({"leaky_relu"}, [](Builder& b, Call& call) {
    return leaky_relu(b, call.operand("self"), call.number("negative_slope"));
  });
  define({"elu"}, [](Builder& b, Call& call) {
    return elu(b, call.operand("self"), call.number("alpha"), call.number("scale"),
               call.number("input_scale"));
  });
  define({"softplus"}, [](Builder& b, Call& call) {
    return softplus(b, call.operand("self"), call.number("beta"), call.number("threshold"));
  });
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
