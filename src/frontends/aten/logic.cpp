#include <limits>

#include "frontends/aten/call.h"

namespace tensorkiln::frontends::aten {
namespace {

using ops::Fn;

Value compare(Builder& b, Call& call, Fn fn, std::string_view left, std::string_view right) {
  const DType common = call.common_type(left, right);
  return b.apply(fn, {call.operand(left, common), call.operand(right, common)});
}

auto comparison(Fn fn, std::string_view left, std::string_view right) {
  return [=](Builder& b, Call& call) { return compare(b, call, fn, left, right); };
}

/// The operands take the result's type, which makes the same function logical or bitwise.
auto on_bits(Fn fn) {
  return [fn](Builder& b, Call& call) {
    return b.apply(fn, {call.operand("self"), call.operand("other")});
  };
}

Value is_infinite(Builder& b, Call& call) {
  const Value x = call.tensor("self");
  if (!is_float(b.dtype(x))) return b.full(b.shape(x), 0, DType::boolean);
  return b.equal(b.apply(Fn::abs, {b.widen(x)}), std::numeric_limits<double>::infinity());
}

Value choose(Builder& b, Call& call, std::string_view condition, std::string_view if_true,
             std::string_view if_false) {
  return b.apply(Fn::select, {call.operand(condition, DType::boolean), call.operand(if_true),
                              call.operand(if_false)});
}

const AtLoad kConverters([] {
  define({"eq"}, comparison(Fn::equal, "self", "other"));
  define({"lt"}, comparison(Fn::less, "self", "other"));
  define({"le"}, comparison(Fn::less_equal, "self", "other"));
  define({"gt"}, comparison(Fn::less, "other", "self"));
  define({"ge"}, comparison(Fn::less_equal, "other", "self"));
  define({"ne"}, [](Builder& b, Call& call) {
    return logical_not(b, compare(b, call, Fn::equal, "self", "other"));
  });
  define({"logical_and", "bitwise_and", "__and__"}, on_bits(Fn::bit_and));
  define({"logical_or", "bitwise_or", "__or__"}, on_bits(Fn::bit_or));
  define({"logical_xor", "bitwise_xor", "__xor__"}, on_bits(Fn::bit_xor));
  define({"bitwise_left_shift", "__lshift__"}, on_bits(Fn::shift_left));
  define({"bitwise_right_shift", "__rshift__"}, on_bits(Fn::shift_right));
  define({"logical_not", "bitwise_not"},
         [](Builder& b, Call& call) { return b.apply(Fn::bit_not, {call.operand("self")}); });
  define({"isnan"}, [](Builder& b, Call& call) { return is_nan(b, call.tensor("self")); });
  define({"isinf"}, is_infinite);
  define({"where.self"},
         [](Builder& b, Call& call) { return choose(b, call, "condition", "self", "other"); });
  define({"masked_fill"},
         [](Builder& b, Call& call) { return choose(b, call, "mask", "value", "self"); });
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
