#include "frontends/aten/call.h"
#include "frontends/common/scattering.h"

namespace tensorkiln::frontends::aten {
namespace {

/// NaN and the elements outside the limits are counted in an extra bin, which is then dropped.
Value histogram(Builder& b, Call& call) {
  const DType own = compute_type(call.result().dtype);
  const DType real = own == DType::float32 ? own : DType::float64;
  const Value x = flattened(b, call.operand("self", real));
  const std::int64_t bins = call.integer("bins");
  const auto count = static_cast<double>(bins);
  if (b.size(x, 0) == 0) {
    call.ignore({"min", "max"});
    return b.full({bins}, 0, own);
  }

  Value low = b.scalar(call.number("min"), real);
  Value high = b.scalar(call.number("max"), real);
  if (call.number("min") == call.number("max")) {
    low = b.reduce(ops::Reduction::min, x, {0});
    high = b.reduce(ops::Reduction::max, x, {0});
    const Value margin = b.cast(b.equal(low, high), real);
    low = b.sub(low, margin);
    high = b.add(high, margin);
  }
  const Value place = b.div(b.mul(b.sub(x, low), count), b.sub(high, low));
  const Value is_inside = b.equal(clamp(b, x, low, high), x);
  const Value bin = b.cast(b.select(is_inside, b.min(place, count - 1), count), DType::int64);
  const Value counts = put(b, b.full({bins + 1}, 0, DType::int64), {bin},
                           b.full({1}, 1, DType::int64), ops::Update::add, Negative::is_error);
  return b.cast(b.slice(counts, 0, 0, bins), own);
}

const AtLoad kConverters([] { define({"histc"}, histogram); });

}  // namespace
}  // namespace tensorkiln::frontends::aten
