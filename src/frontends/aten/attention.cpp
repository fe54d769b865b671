#include <cmath>

#include "frontends/aten/call.h"
#include "frontends/common/formulas.h"
#include "ops/composite.h"

namespace tensorkiln::frontends::aten {
namespace {

/// Broadcasts to the leading axes `batch`, and makes two axes of those.
Value as_heads(Builder& b, Value x, Shape batch, const Dim& rows, const Dim& columns) {
  const Dim heads = batch.empty() ? 1 : batch.back();
  const Dim outer = product(Shape(batch.begin(), batch.end() - (batch.empty() ? 0 : 1)));
  batch.insert(batch.end(), {rows, columns});
  return b.reshape(b.broadcast(x, batch), {outer, heads, rows, columns});
}

Value attend(Builder& b, Call& call) {
  TK_SUPPORTED(call.number("dropout_p") == 0, "'dropout_p' makes it random; call model.eval()");
  const Value query = call.operand("query");
  Values inputs{query, call.operand("key"), call.operand("value")};
  if (call.has("enable_gqa") && call.flag("enable_gqa")) {
    for (const int i : {1, 2}) inputs[i] = repeat_heads(b, inputs[i], b.size(query, -3));
  }
  const Shape& shape = call.result().shape;
  const Shape batch(shape.begin(), shape.end() - 2);
  const Dim queries = b.size(query, -2);
  const Dim keys = b.size(inputs[1], -2);
  for (Value& input : inputs)
    input = as_heads(b, input, batch, b.size(input, -2), b.size(input, -1));

  MaybeValue mask =
      call.has("attn_mask") ? MaybeValue(b.widen(call.tensor("attn_mask"))) : std::nullopt;
  if (call.flag("is_causal")) {
    TK_SUPPORTED(!mask, "'is_causal' and 'attn_mask' cannot both be given");
    mask = b.apply(ops::Fn::less_equal, {counting(b, keys), b.unsqueeze(counting(b, queries), 1)});
  }
  if (mask && b.dtype(*mask) != DType::boolean) mask = b.cast(*mask, b.dtype(query));
  if (mask) inputs.push_back(as_heads(b, *mask, batch, queries, keys));

  const double scale = call.has("scale")
                           ? call.number("scale")
                           : 1 / std::sqrt(static_cast<double>(b.size(query, -1).value()));
  return b.reshape(b.emit(ops::Attention{scale}, inputs), shape);
}

const AtLoad kConverters([] { define({"scaled_dot_product_attention"}, attend); });

}  // namespace
}  // namespace tensorkiln::frontends::aten
