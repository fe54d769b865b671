// Softmax, and the layers that end a network in training and pass a prediction on at inference.

#include "frontends/mxnet/call.h"
#include "ops/composite.h"

namespace tensorkiln::frontends::mxnet {
namespace {

using ops::Normalization;

Value softmax_after_batch(Builder& b, Value x) {
  TK_SUPPORTED(b.rank(x) >= 1, "its input must have a batch axis");
  const Shape shape = b.shape(x);
  const Shape rows{shape[0], product(Shape(shape.begin() + 1, shape.end()))};
  return b.reshape(softmax(b, b.reshape(x, rows), 1), shape);
}

Value softmax_output(Builder& b, Call& call) {
  call.ignore(
      {"grad_scale", "ignore_label", "use_ignore", "normalization", "out_grad", "smooth_alpha"});
  const Value x = call.input(0);
  const bool last_axis = call.flag("preserve_shape", false);
  if (call.flag("multi_output", false)) return softmax(b, x, 1);
  return last_axis ? softmax(b, x, -1) : softmax_after_batch(b, x);
}

/// Whether each place along the axis lies within its line's length, which the second input gives.
Value within_length(Builder& b, Call& call, Value x, std::int64_t axis) {
  Shape lines = b.shape(x);
  lines[axis] = 1;
  Shape places(lines.size(), 1);
  places[axis] = b.size(x, axis);
  return b.less(b.reshape(counting(b, places[axis]), places), b.reshape(call.indices(1), lines));
}

auto along_axis(Normalization kind, double sign = 1) {
  return [kind, sign](Builder& b, Call& call) {
    const DType dtype = call.set_result_type(call.dtype("dtype", call.result_type()));
    Value x = b.cast(call.input(0), dtype);
    const std::int64_t axis = b.wrap_axis(x, call.integer("axis", -1));
    const double temperature = sign * call.number("temperature", 1);
    if (temperature != 1) x = b.div(x, temperature);
    const ops::Normalize normalize{kind, {axis}};
    if (!call.flag("use_length", false)) return b.emit(normalize, {x});
    const Value counts = within_length(b, call, x, axis);
    const Value masked = b.select(counts, x, -std::numeric_limits<double>::infinity());
    return b.select(counts, b.emit(normalize, {masked}), 0.0);
  };
}

const AtLoad kConverters([] {
  define({"softmax"}, along_axis(Normalization::softmax));
  define({"softmin"}, along_axis(Normalization::softmax, -1));
  define({"log_softmax"}, along_axis(Normalization::log_softmax));
  define({"SoftmaxActivation"}, [](Builder& b, Call& call) {
    const bool over_channels = call.choice("mode", {"instance", "channel"}) == "channel";
    return softmax(b, call.input(0), over_channels ? 1 : -1);
  });
  define({"SoftmaxOutput", "Softmax"}, softmax_output);
  define({"LinearRegressionOutput", "MAERegressionOutput"}, [](Builder& /*b*/, Call& call) {
    call.ignore({"grad_scale"});
    return call.input(0);
  });
  define({"LogisticRegressionOutput"}, [](Builder& b, Call& call) {
    call.ignore({"grad_scale"});
    return b.apply(ops::Fn::sigmoid, {call.input(0)});
  });
  define({"SVMOutput"}, [](Builder& /*b*/, Call& call) {
    call.ignore({"margin", "regularization_coefficient", "use_linear"});
    return call.input(0);
  });
  define({"MakeLoss", "make_loss"}, [](Builder& /*b*/, Call& call) {
    call.ignore({"grad_scale", "valid_thresh", "normalization"});
    return call.input(0);
  });
});

}  // namespace

bool is_label(const SymbolNode& node, std::size_t input) {
  constexpr std::array<std::string_view, 6> kHeads{"SoftmaxOutput",
                                                   "Softmax",
                                                   "LinearRegressionOutput",
                                                   "MAERegressionOutput",
                                                   "LogisticRegressionOutput",
                                                   "SVMOutput"};
  return input == 1 && contains(kHeads, node.op);
}

}  // namespace tensorkiln::frontends::mxnet
