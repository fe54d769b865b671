#include "frontends/common/indexing.h"
#include "frontends/onnx/call.h"

namespace tensorkiln::frontends::onnx {
namespace {

/// Of log-probabilities [N, C, ...], for the node's labels [N, ...] and weights [C].
Value negative_log_likelihood(Builder& b, Call& call, Value scores) {
  Shape shape = b.shape(scores);
  shape.erase(shape.begin() + b.wrap_axis(scores, 1));
  const Value given = call.sizes.conform(call.operand(1, DType::int64), shape);
  const Value is_ignored = call.has("ignore_index")
                               ? b.equal(given, size_value(b, call.integer("ignore_index")))
                               : b.full(shape, 0, DType::boolean);
  const Value labels = b.select(is_ignored, 0.0, given);
  const Value chosen =
      b.squeeze(take_along(b, scores, 1, b.unsqueeze(labels, 1), Negative::is_error), {1});
  const Value weights = call.has(2) ? take(b, call.operand(2), 0, labels, Negative::is_error)
                                    : b.scalar(1, b.dtype(scores));
  const Value losses = b.select(is_ignored, 0.0, b.apply(ops::Fn::neg, {b.mul(chosen, weights)}));

  const std::string reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const auto total = [&](Value x) {
    return b.reduce(ops::Reduction::sum, x, iota(0, b.rank(x)), false);
  };
  const Value sum = total(losses);
  return reduction == "sum" ? sum : b.div(sum, total(b.select(is_ignored, 0.0, weights)));
}

const AtLoad kConverters([] {
  define({"NegativeLogLikelihoodLoss"}, ">=12",
         [](Builder& b, Call& call) { return negative_log_likelihood(b, call, call.operand(0)); });
  define({"SoftmaxCrossEntropyLoss"}, ">=12", [](Builder& b, Call& call) {
    const Value scores = log_softmax(b, call.operand(0), 1);
    return Values{negative_log_likelihood(b, call, scores), scores};
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
