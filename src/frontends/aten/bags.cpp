#include <limits>

#include "frontends/aten/call.h"
#include "frontends/common/ordering.h"
#include "frontends/common/scattering.h"

namespace tensorkiln::frontends::aten {
namespace {

using ops::Update;

enum class Mode : std::uint8_t { sum, mean, max };

/// The rows that belong to no bag are gathered in an extra one, which is then dropped.
Value embedding_bag(Builder& b, Call& call) {
  // The first two only shape the gradient, and the third the number of bags.
  call.ignore({"scale_grad_by_freq", "sparse", "include_last_offset"});
  const auto mode = static_cast<Mode>(call.integer("mode"));
  const Shape& shape = call.result().shape;
  const Dim& bags = shape[0];
  const Value indices = call.operand("indices", DType::int64);
  Value rows = take(b, call.operand("weight"), 0, indices, Negative::is_error);
  if (call.has("per_sample_weights")) {
    rows = b.mul(rows, b.unsqueeze(call.operand("per_sample_weights"), 1));
  }
  const Value offsets = call.operand("offsets", DType::int64);
  const Value places = counting(b, b.size(indices, 0));
  Value bag = b.sub(search_sorted(b, offsets, places, Side::right), 1.0);
  bag = b.select(b.equal(indices, call.operand("padding_idx", DType::int64)), size_value(b, bags),
                 bag);

  const auto collect = [&](Value updates, double start, Update update) {
    const Value empty = b.full({bags + 1, b.size(updates, 1)}, start, b.dtype(updates));
    return b.slice(put(b, empty, {bag}, updates, update, Negative::is_error), 0, 0, bags);
  };
  if (mode == Mode::sum) return collect(rows, 0, Update::add);
  const Value counts = collect(b.full({1, 1}, 1, DType::int64), 0, Update::add);
  if (mode == Mode::mean) {
    return b.div(collect(rows, 0, Update::add), b.cast(b.max(counts, 1.0), b.dtype(rows)));
  }
  const Value largest = collect(rows, -std::numeric_limits<double>::infinity(), Update::max);
  return b.select(b.equal(counts, 0.0), 0.0, largest);
}

const AtLoad kConverters([] {
  define({"_embedding_bag", "_embedding_bag_forward_only"}, embedding_bag);
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
