#include "frontends/common/formulas.h"
#include "frontends/onnx/call.h"
#include "frontends/onnx/special_values.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Fn;

/// Before opset 7, an attribute says where the second operand's axes lie among the first's.
Values operand_pair(Builder& b, Call& call) {
  const Value x = call.operand(0);
  Value y = call.operand(1);
  if (call.opset < 7 && call.flag("broadcast") && call.has("axis")) {
    const std::int64_t axis = b.wrap_axis(x, call.integer("axis"));
    while (axis + b.rank(y) < b.rank(x)) y = b.unsqueeze(y, -1);
  }
  return call.sizes.align({x, y});
}

Converter unary(Fn fn) {
  return [fn](Builder& b, Call& call) { return b.apply(fn, {call.operand(0)}); };
}

Converter binary(Fn fn, bool swapped = false) {
  return [=](Builder& b, Call& call) {
    const Values pair = operand_pair(b, call);
    return b.apply(fn, {pair[swapped ? 1 : 0], pair[swapped ? 0 : 1]});
  };
}

Value fold(Call& call, Fn fn) {
  Value total = call.operand(0);
  for (int i = 1; i < call.input_count(); ++i)
    total = call.sizes.apply(fn, {total, call.operand(i)});
  return total;
}

Value power(Builder& b, Call& call) {
  const Values pair = operand_pair(b, call);
  const Value x = pair[0];
  const DType dtype = b.dtype(x);
  const bool is_one_number = b.type(pair[1]).elements() == 1 && b.rank(pair[1]) <= b.rank(x);
  const std::optional<Tensor> fixed = is_one_number ? call.sizes.data(pair[1]) : std::nullopt;
  if (fixed && (is_float(dtype) || fixed->item() == 2)) {
    if (const MaybeValue simple = simple_power(b, x, fixed->item())) return *simple;
  }
  if (is_float(dtype)) return b.apply(Fn::pow, {x, b.cast(pair[1], dtype)});
  if (!is_float(b.dtype(pair[1]))) return integer_power(b, x, b.cast(pair[1], DType::int64));
  return b.cast(b.apply(Fn::pow, {b.cast(x, DType::float64), b.cast(pair[1], DType::float64)}),
                dtype);
}

Value remainder(Builder& b, Call& call) {
  const Values pair = operand_pair(b, call);
  return call.flag("fmod") ? b.apply(Fn::rem, {pair[0], pair[1]}) : modulo(b, pair[0], pair[1]);
}

Value clip(Builder& b, Call& call) {
  Value x = call.operand(0);
  if (call.opset < 11) {
    if (call.has("min")) x = b.max(x, call.number("min"));
    return call.has("max") ? b.min(x, call.number("max")) : x;
  }
  if (call.has(1)) x = b.max(x, b.reshape(call.operand(1), {}));
  return call.has(2) ? b.min(x, b.reshape(call.operand(2), {})) : x;
}

Value is_infinite(Builder& b, Call& call) {
  const Value x = call.operand(0);
  Value found = b.full(b.shape(x), 0, DType::boolean);
  if (call.flag("detect_positive", true)) found = b.equal(x, kInfinity);
  if (call.flag("detect_negative", true))
    found = b.apply(Fn::bit_or, {found, b.equal(x, -kInfinity)});
  return found;
}

const AtLoad kConverters([] {
  define({"Add"}, ">=1", binary(Fn::add));
  define({"Sub"}, ">=1", binary(Fn::sub));
  define({"Mul"}, ">=1", binary(Fn::mul));
  define({"Div"}, ">=1", binary(Fn::div));
  define({"Pow"}, ">=1", power);
  define({"Mod"}, ">=10", remainder);
  define({"Clip"}, ">=1", clip);
  define({"Sum"}, ">=1", [](Builder&, Call& call) { return fold(call, Fn::add); });
  define({"Min"}, ">=1", [](Builder&, Call& call) { return fold(call, Fn::min); });
  define({"Max"}, ">=1", [](Builder&, Call& call) { return fold(call, Fn::max); });
  define({"Mean"}, ">=1", [](Builder& b, Call& call) {
    return b.div(fold(call, Fn::add), static_cast<double>(call.input_count()));
  });

  const std::array<std::tuple<const char*, const char*, Fn>, 22> functions{{
      {"Neg", ">=1", Fn::neg},         {"Abs", ">=1", Fn::abs},      {"Floor", ">=1", Fn::floor},
      {"Ceil", ">=1", Fn::ceil},       {"Round", ">=11", Fn::round}, {"Sqrt", ">=1", Fn::sqrt},
      {"Exp", ">=1", Fn::exp},         {"Log", ">=1", Fn::log},      {"Sin", ">=7", Fn::sin},
      {"Cos", ">=7", Fn::cos},         {"Tan", ">=7", Fn::tan},      {"Asin", ">=7", Fn::asin},
      {"Acos", ">=7", Fn::acos},       {"Atan", ">=7", Fn::atan},    {"Sinh", ">=9", Fn::sinh},
      {"Cosh", ">=9", Fn::cosh},       {"Tanh", ">=1", Fn::tanh},    {"Asinh", ">=9", Fn::asinh},
      {"Acosh", ">=9", Fn::acosh},     {"Atanh", ">=9", Fn::atanh},  {"Erf", ">=9", Fn::erf},
      {"Sigmoid", ">=1", Fn::sigmoid},
  }};
  for (const auto& [name, opsets, fn] : functions) define({name}, opsets, unary(fn));
  define({"Reciprocal"}, ">=1", [](Builder& b, Call& call) { return b.div(1.0, call.operand(0)); });
  define({"Sign"}, ">=9", [](Builder& b, Call& call) {
    const Value x = call.operand(0);
    return is_float(b.dtype(x)) ? b.select(is_nan(b, x), x, sign(b, x)) : sign(b, x);
  });

  define({"Equal"}, ">=1", binary(Fn::equal));
  define({"Less"}, ">=1", binary(Fn::less));
  define({"Greater"}, ">=1", binary(Fn::less, true));
  define({"LessOrEqual"}, ">=12", binary(Fn::less_equal));
  define({"GreaterOrEqual"}, ">=12", binary(Fn::less_equal, true));
  define({"IsNaN"}, ">=9", [](Builder& b, Call& call) { return is_nan(b, call.operand(0)); });
  define({"IsInf"}, ">=10", is_infinite);
  define({"Where"}, ">=9", [](Builder&, Call& call) {
    return call.sizes.apply(Fn::select, {call.tensor(0), call.operand(1), call.operand(2)});
  });

  define({"Not"}, ">=1", unary(Fn::bit_not));
  define({"And"}, ">=1", binary(Fn::bit_and));
  define({"Or"}, ">=1", binary(Fn::bit_or));
  define({"Xor"}, ">=1", binary(Fn::bit_xor));
  define({"BitwiseNot"}, ">=18", unary(Fn::bit_not));
  define({"BitwiseAnd"}, ">=18", binary(Fn::bit_and));
  define({"BitwiseOr"}, ">=18", binary(Fn::bit_or));
  define({"BitwiseXor"}, ">=18", binary(Fn::bit_xor));
  define({"BitShift"}, ">=11", [](Builder& b, Call& call) {
    const bool goes_left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
    return binary(goes_left ? Fn::shift_left : Fn::shift_right)(b, call);
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
