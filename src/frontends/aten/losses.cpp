#include "frontends/aten/call.h"
#include "frontends/common/ordering.h"

namespace tensorkiln::frontends::aten {
namespace {

enum class LossReduction : std::uint8_t { none, mean, sum };

/// In float64, since with weights of both signs the terms can all but cancel.
Value binary_cross_entropy_with_logits(Builder& b, Call& call) {
  const auto exact = [&](std::string_view name) { return call.operand(name, DType::float64); };
  const Value x = exact("self");
  const Value target = exact("target");
  Value surprise = log_add_exp(b, b.apply(ops::Fn::neg, {x}), b.scalar(0, DType::float64));
  if (call.has("pos_weight")) {
    surprise = b.mul(surprise, b.add(b.mul(b.sub(exact("pos_weight"), 1.0), target), 1.0));
  }
  Value loss = b.add(b.mul(b.sub(1.0, target), x), surprise);
  if (call.has("weight")) loss = b.mul(loss, exact("weight"));
  const auto reduction = static_cast<LossReduction>(call.integer("reduction"));
  if (reduction != LossReduction::none && b.rank(loss) > 0) {
    const auto kind = reduction == LossReduction::mean ? ops::Reduction::mean : ops::Reduction::sum;
    loss = b.reduce(kind, loss, row_major(b.rank(loss)), false);
  }
  return b.cast(loss, call.result().dtype);
}

const AtLoad kConverters([] {
  define({"binary_cross_entropy_with_logits"}, binary_cross_entropy_with_logits);
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
