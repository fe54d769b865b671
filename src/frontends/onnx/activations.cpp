#include "frontends/common/formulas.h"
#include "frontends/common/indexing.h"
#include "frontends/onnx/call.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Fn;

/// Past the threshold, the curve is `x` to the last digit.
Value smooth_relu(Builder& b, Value x) {
  return softplus(b, x, 1, b.dtype(x) == DType::float64 ? 40 : 20);
}

Value sloped_sigmoid(Builder& b, Call& call) {
  const Value x = call.operand(0);
  const Value line = b.add(b.mul(x, call.number("alpha", 0.2F)), call.number("beta", 0.5));
  return clamp(b, line, 0.0, 1.0);
}

Value parametric_relu(Builder& b, Call& call) {
  const Value x = call.operand(0);
  Value slope = call.operand(1);
  if (call.opset < 7 && b.rank(x) > 2) slope = by_channel(b, slope, b.rank(x));
  const Values pair = call.sizes.align({x, slope});
  return leaky_relu(b, pair[0], pair[1]);
}

Value shrink(Builder& b, Call& call) {
  const Value given = call.operand(0);
  const Value x = is_float(b.dtype(given)) ? given : b.cast(given, DType::float64);
  const double bias = call.number("bias", 0);
  const double limit = call.number("lambd", 0.5);
  const Value above = b.select(b.less(limit, x), b.sub(x, bias), 0.0);
  return b.cast(b.select(b.less(x, -limit), b.add(x, bias), above), b.dtype(given));
}

Value hardmax(Builder& b, Value x, std::int64_t axis) {
  const Value places = along(b, counting(b, b.size(x, axis)), axis, b.rank(x));
  return b.cast(b.equal(places, index_of_extreme(b, ops::Reduction::max, x, axis)), b.dtype(x));
}

/// Before opset 13, the axis and all that follow it count as one.
void define_along_axis(std::string_view name, Value (*function)(Builder&, Value, std::int64_t)) {
  define({name}, ">=13", [function](Builder& b, Call& call) {
    const Value x = call.operand(0);
    const std::int64_t axis = b.wrap_axis(x, call.integer("axis", -1));
    return b.type(x).elements() == 0 ? x : function(b, x, axis);
  });
  define({name}, ">=1,<13", [function](Builder& b, Call& call) {
    const Value x = call.operand(0);
    const std::int64_t axis = b.wrap_axis(x, call.integer("axis", b.rank(x) > 1 ? 1 : 0));
    const Shape shape = b.shape(x);
    Shape rows(shape.begin(), shape.begin() + axis);
    rows.push_back(product(Shape(shape.begin() + axis, shape.end())));
    return product(shape) == 0 ? x : b.reshape(function(b, b.reshape(x, rows), axis), shape);
  });
}

/// At inference it passes its input on. In training it is random, unless it drops nothing.
Results dropout(Builder& b, Call& call) {
  call.ignore({"seed", "ratio", "is_test"});
  const Value x = call.tensor(0);
  const Value ratio = call.has(1) ? call.operand(1, DType::float64) : b.scalar(0.5, DType::float64);
  if (call.has(2)) {
    const Value is_exact = b.max(logical_not(b, call.tensor(2)), b.equal(ratio, 0.0));
    const std::optional<Tensor> known = call.sizes.data(is_exact);
    TK_REQUIRE(UnsupportedError, !known || known->item() != 0, "in training mode it is random");
    call.sizes.require_true(is_exact, "Dropout to be out of training mode, where it is random");
  }
  return Values{x, b.full(b.shape(x), 1, call.opset < 10 ? b.dtype(x) : DType::boolean)};
}

const AtLoad kConverters([] {
  define({"Relu"}, ">=1", [](Builder& b, Call& call) { return b.max(call.operand(0), 0.0); });
  define({"LeakyRelu"}, ">=1", [](Builder& b, Call& call) {
    return leaky_relu(b, call.operand(0), call.number("alpha", 0.01F));
  });
  define({"PRelu"}, ">=1", parametric_relu);
  define({"ThresholdedRelu"}, ">=1", [](Builder& b, Call& call) {
    const Value x = call.operand(0);
    return b.select(b.less(call.number("alpha", 1), x), x, 0.0);
  });
  define({"Elu"}, ">=1", [](Builder& b, Call& call) {
    return elu(b, call.operand(0), call.number("alpha", 1), 1, 1);
  });
  define({"Selu"}, ">=1", [](Builder& b, Call& call) {
    return elu(b, call.operand(0), call.number("alpha", 1.67326319F),
               call.number("gamma", 1.05070102F), 1);
  });
  define({"Celu"}, ">=12", [](Builder& b, Call& call) {
    const double alpha = call.number("alpha", 1);
    return elu(b, call.operand(0), alpha, 1, 1 / alpha);
  });
  define({"HardSigmoid"}, ">=1", sloped_sigmoid);
  define({"HardSwish"}, ">=14", [](Builder& b, Call& call) {
    const Value x = call.operand(0);
    return b.mul(x, hard_sigmoid(b, x));
  });
  define({"Swish"}, ">=24", [](Builder& b, Call& call) {
    const Value x = call.operand(0);
    return b.mul(x, b.apply(Fn::sigmoid, {b.mul(x, call.number("alpha", 1))}));
  });
  define({"Gelu"}, ">=20", [](Builder& b, Call& call) {
    const Value x = call.operand(0);
    return call.choice("approximate", {"none", "tanh"}) == "tanh" ? gelu_tanh(b, x) : gelu(b, x);
  });
  define({"Softplus"}, ">=1",
         [](Builder& b, Call& call) { return smooth_relu(b, call.operand(0)); });
  define({"Mish"}, ">=18", [](Builder& b, Call& call) {
    const Value x = call.operand(0);
    return b.mul(x, b.apply(Fn::tanh, {smooth_relu(b, x)}));
  });
  define({"Softsign"}, ">=1", [](Builder& b, Call& call) {
    const Value x = call.operand(0);
    return b.div(x, b.add(b.apply(Fn::abs, {x}), 1.0));
  });
  define({"Shrink"}, ">=9", shrink);
  define_along_axis("Softmax", softmax);
  define_along_axis("LogSoftmax", log_softmax);
  define_along_axis("Hardmax", hardmax);
  define({"Dropout"}, ">=1", dropout);
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
