#include <cmath>

#include "frontends/common/formulas.h"
#include "frontends/common/indexing.h"
#include "frontends/onnx/call.h"
#include "ops/composite.h"
#include "ops/movement.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Fn;

constexpr double kNever = -std::numeric_limits<double>::infinity();

/// As [B, H, L, D], from that or from [B, L, H * D].
Value split_heads(Builder& b, Call& call, Value x, std::string_view count) {
  const std::int64_t heads = call.integer(count, 0);
  if (b.rank(x) == 4) return x;
  TK_RULE(b.rank(x) == 3 && heads > 0, "{} needs four axes, or three and '{}'", b.type(x).text(),
          count);
  const Shape split{b.size(x, 0), b.size(x, 1), heads, floor_div(b.size(x, 2), heads)};
  return b.swap_axes(call.sizes.reshape(x, split), 1, 2);
}

Value join_heads(Builder& b, Value x) {
  return b.reshape(b.swap_axes(x, 1, 2), {b.size(x, 0), b.size(x, 2), b.size(x, 1) * b.size(x, 3)});
}

/// The booleans, or the terms to add, for scores of that shape, whose first `past` keys are cached.
MaybeValue read_mask(Builder& b, Call& call, const Type& scores, const Dim& past) {
  const Dim keys = scores.shape[3];
  MaybeValue mask;
  if (call.has(3)) {
    const bool is_boolean = b.dtype(call.tensor(3)) == DType::boolean;
    mask = call.operand(3, is_boolean ? DType::boolean : scores.dtype);
    const Dim missing = keys - b.size(*mask, -1);
    if (call.opset >= 24 && missing.is_static() && missing.value() > 0 && b.size(*mask, -1) != 1) {
      ops::Pad pad{Shape(b.rank(*mask), 0), Shape(b.rank(*mask), 0), is_boolean ? 0 : kNever};
      pad.after.back() = missing;
      mask = b.emit(pad, {*mask});
    }
    mask = call.sizes.fit(*mask, scores.shape);
  }
  const auto restrict_to = [&](Value allowed) {
    mask = !mask                              ? allowed
           : b.dtype(*mask) == DType::boolean ? b.apply(Fn::bit_and, {allowed, *mask})
                                              : b.select(allowed, *mask, kNever);
  };
  if (call.flag("is_causal")) {
    const Value newest = b.unsqueeze(counting(b, scores.shape[2], past), 1);
    restrict_to(b.apply(Fn::less_equal, {counting(b, keys), newest}));
  }
  if (call.opset >= 24 && call.has(6)) {
    const Value lengths = call.sizes.conform(call.operand(6, DType::int64), Shape{scores.shape[0]});
    restrict_to(b.less(counting(b, keys), along(b, lengths, 0, 4)));
  }
  return mask;
}

/// The result, and the scores after each of four steps.
Values attend_in_steps(Builder& b, const Values& operands, MaybeValue mask, double scale,
                       double cap) {
  const Value raw = b.mul(matmul(b, operands[0], b.swap_axes(operands[1], 2, 3)), scale);
  const Value masked = !mask                              ? raw
                       : b.dtype(*mask) == DType::boolean ? b.select(*mask, raw, kNever)
                                                          : b.add(raw, *mask);
  const Value capped = cap > 0 ? b.mul(b.apply(Fn::tanh, {b.div(masked, cap)}), cap) : masked;
  const Value shares = softmax(b, capped, 3);
  return {matmul(b, shares, operands[2]), raw, masked, capped, shares};
}

Values attend(Builder& b, Call& call) {
  call.ignore({"softmax_precision"});  // It is never taken in less than float32.
  const Value query = split_heads(b, call, call.operand(0), "q_num_heads");
  const Values present = map(iota(1, 3), [&](std::int64_t i) {
    const int input = static_cast<int>(i);
    const Value fresh = split_heads(b, call, call.tensor(input), "kv_num_heads");
    return call.has(input + 3) ? call.sizes.concat({call.tensor(input + 3), fresh}, 2) : fresh;
  });
  const Shape shape = b.shape(query);
  const Type scores{b.dtype(query), {shape[0], shape[1], shape[2], b.size(present[0], 2)}};
  Values operands{query};
  for (const Value each : present) {
    const Dim width = operands.size() == 1 ? shape[3] : b.size(each, 3);
    const Value own = call.sizes.conform(each, {shape[0], b.size(each, 1), scores.shape[3], width});
    const Value wide = b.cast(own, scores.dtype);
    operands.push_back(b.size(own, 1) == shape[1] ? wide : repeat_heads(b, wide, shape[1]));
  }
  const MaybeValue mask = read_mask(b, call, scores, call.has(4) ? b.size(call.tensor(4), 2) : 0);
  const double scale = call.has("scale") ? call.number("scale")
                                         : 1 / std::sqrt(static_cast<double>(shape[3].value()));
  const double cap = call.number("softcap", 0);
  const std::int64_t shown = call.integer("qk_matmul_output_mode", 0);
  TK_RULE(shown >= 0 && shown <= 3, "'qk_matmul_output_mode' must be from 0 to 3; got {}", shown);

  Values results{query, present[0], present[1]};
  if (cap > 0 || call.wants(3)) {
    const Values steps = attend_in_steps(b, operands, mask, scale, cap);
    results[0] = steps[0];
    results.push_back(steps[1 + shown]);
  } else {
    if (mask) operands.push_back(b.broadcast(*mask, scores.shape));
    results[0] = b.emit(ops::Attention{scale}, operands);
  }
  if (b.rank(call.tensor(0)) == 3) results[0] = join_heads(b, results[0]);
  return results;
}

Value rotate(Builder& b, Call& call) {
  const Value x = split_heads(b, call, call.operand(0), "num_heads");
  const Dim width = b.size(x, 3);
  const std::int64_t given = call.integer("rotary_embedding_dim", 0);
  const Dim half = floor_div(given == 0 ? width : given, 2);
  const Values turns = map(iota(1, 3), [&](std::int64_t i) {
    Value table = call.operand(static_cast<int>(i));
    if (call.has(3)) table = take(b, table, 0, call.tensor(3), Negative::is_error);
    return call.sizes.fit(b.unsqueeze(table, 1), {b.size(x, 0), 1, b.size(x, 2), half});
  });
  const bool is_interleaved = call.flag("interleaved");
  const std::int64_t step = is_interleaved ? 2 : 1;
  const Value real = b.slice(x, 3, 0, half, step);
  const Value imaginary = b.slice(x, 3, is_interleaved ? 1 : half, half, step);
  const Value first = b.sub(b.mul(turns[0], real), b.mul(turns[1], imaginary));
  const Value second = b.add(b.mul(turns[1], real), b.mul(turns[0], imaginary));
  const std::int64_t pairs = is_interleaved ? 4 : 3;
  Shape shape = b.shape(x);
  shape[3] = half * 2;
  Value y =
      b.reshape(b.concat({b.unsqueeze(first, pairs), b.unsqueeze(second, pairs)}, pairs), shape);
  if (shape[3] != width) y = b.concat({y, b.slice(x, 3, shape[3], width - shape[3])}, 3);
  return b.rank(call.tensor(0)) == 3 ? join_heads(b, y) : y;
}

const AtLoad kConverters([] {
  define({"Attention"}, ">=23", attend);
  define({"RotaryEmbedding"}, ">=23", rotate);
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
