#include "frontends/mxnet/arithmetic.h"

#include <numbers>

#include "frontends/common/indexing.h"
#include "frontends/mxnet/shapes.h"

#include "frontends/common/formulas.h"

namespace tensorkiln::frontends::mxnet {
namespace {

using ops::Fn;
using Names = std::initializer_list<const char*>;
using Unary = std::function<Value(Builder&, Value)>;
using Binary = std::function<Value(Builder&, Value, Value)>;

Unary unary(Fn fn) {
  return [fn](Builder& b, Value x) { return b.apply(fn, {x}); };
}

Binary binary(Fn fn) {
  return [fn](Builder& b, Value x, Value y) { return b.apply(fn, {x, y}); };
}

Binary swapped(const Binary& function) {
  return [function](Builder& b, Value x, Value y) { return function(b, y, x); };
}

Unary times(double factor, const Unary& function = {}) {
  return [=](Builder& b, Value x) { return b.mul(function ? function(b, x) : x, factor); };
}

Unary reciprocal_of(const Unary& function = {}) {
  return [=](Builder& b, Value x) { return b.div(1.0, function ? function(b, x) : x); };
}

Unary rounding(const Unary& function) {
  return [=](Builder& b, Value x) { return is_float(b.dtype(x)) ? function(b, x) : x; };
}

Value round_away_from_zero(Builder& b, Value x) {
  const Value whole = b.apply(Fn::trunc, {x});
  const Value is_short = b.less(b.apply(Fn::abs, {b.sub(x, whole)}), 0.5);
  return b.select(is_short, whole, b.add(whole, sign(b, x)));
}

Value round_ties_down(Builder& b, Value x) {
  const Value below = b.apply(Fn::floor, {x});
  const Value above = b.apply(Fn::ceil, {x});
  return b.select(b.less(b.sub(above, x), b.sub(x, below)), above, below);
}

Value remainder(Builder& b, Value x, Value y) {
  return b.select(b.equal(y, 0.0), 0.0, modulo(b, x, y));
}

Value power(Builder& b, Value x, Value y) {
  if (b.graph().literal(y) == 2 && b.rank(y) == 0) return b.mul(x, x);
  const DType real = is_float(b.dtype(x)) ? b.dtype(x) : DType::float64;
  return b.apply(Fn::pow, {b.cast(x, real), b.cast(y, real)});
}

Value hypotenuse(Builder& b, Value x, Value y) {
  return b.apply(Fn::sqrt, {b.add(b.mul(x, x), b.mul(y, y))});
}

Value differ(Builder& b, Value x, Value y) { return logical_not(b, b.equal(x, y)); }

Binary logical(Fn fn) {
  return [fn](Builder& b, Value x, Value y) {
    return b.apply(fn, {b.cast(x, DType::boolean), b.cast(y, DType::boolean)});
  };
}

// In the four that follow, a result has the operands' type, even that of a comparison.

void define_unary(Names names, const Unary& function) {
  define(names, [function](Builder& b, Call& call) {
    const Value x = call.input(0);
    return b.cast(function(b, x), b.dtype(x));
  });
}

void define_scalar(Names names, const Binary& function) {
  define(names, [function](Builder& b, Call& call) {
    call.ignore({"is_int"});  // Only NumPy's operators promote by it.
    const Value x = call.input(0);
    return b.cast(function(b, x, b.scalar(call.number("scalar", 1), b.dtype(x))), b.dtype(x));
  });
}

void define_broadcast(Names names, const Binary& function) {
  define(names, [function](Builder& b, Call& call) {
    const Value x = call.input(0);
    return b.cast(function(b, x, assume_sizes(b, call.operand(1), b.shape(x))), b.dtype(x));
  });
}

/// Each function of two has three forms: for equal shapes, broadcasting, and with a number.
void define_binary(Names same_shape, Names broadcast, Names scalar, const Binary& function) {
  define(same_shape, [function](Builder& b, Call& call) {
    const Values both = with_one_shape(b, {call.input(0), call.operand(1)});
    return b.cast(function(b, both[0], both[1]), b.dtype(both[0]));
  });
  define_broadcast(broadcast, function);
  define_scalar(scalar, function);
}

Value add_all(Builder& b, Call& call) {
  call.ignore({"num_args"});
  const Values terms = with_one_shape(b, call.operands());
  return std::accumulate(terms.begin() + 1, terms.end(), terms[0],
                         [&](Value sum, Value x) { return b.add(sum, x); });
}

Value where(Builder& b, Call& call) {
  Value condition = b.cast(call.input(0), DType::boolean);
  call.set_result_type(call.stored_type(1));
  const Values both = with_one_shape(b, {call.operand(1), call.operand(2)});
  // A vector chooses whole rows.
  if (b.rank(condition) == 1) condition = along(b, condition, 0, b.rank(both[0]));
  return b.select(assume_sizes(b, condition, b.shape(both[0])), both[0], both[1]);
}

Value cast(Builder& b, Call& call) {
  TK_SUPPORTED(call.has("dtype"), "the attribute 'dtype' is missing");
  const Value x = call.input(0);
  return b.cast(x, call.set_result_type(call.dtype("dtype", DType::float32)));
}

Values cast_to_common_type(Builder& b, Call& call) {
  call.ignore({"num_outputs"});
  const Ints inputs = iota(0, static_cast<std::int64_t>(call.input_count()));
  const auto types = map(inputs, [&](std::int64_t input) { return call.stored_type(input); });
  TK_SUPPORTED(!types.empty(), "it has no inputs");
  const auto ends = std::minmax_element(types.begin(), types.end());
  const DType dtype =
      call.set_result_type(call.flag("cast_narrow", false) ? *ends.first : *ends.second);
  return map(inputs, [&](std::int64_t input) { return b.cast(call.input(input), dtype); });
}

const AtLoad kConverters([] {
  for (const Fn fn : {Fn::abs, Fn::sqrt, Fn::exp, Fn::expm1, Fn::log, Fn::log1p, Fn::sin, Fn::cos,
                      Fn::tan, Fn::sinh, Fn::cosh, Fn::tanh, Fn::erf, Fn::sigmoid}) {
    define_unary({std::string(enum_name(fn)).c_str()}, unary(fn));
  }
  define_unary({"negative"}, unary(Fn::neg));
  define_unary({"arcsin"}, unary(Fn::asin));
  define_unary({"arccos"}, unary(Fn::acos));
  define_unary({"arctan"}, unary(Fn::atan));
  define_unary({"arcsinh"}, unary(Fn::asinh));
  define_unary({"arccosh"}, unary(Fn::acosh));
  define_unary({"arctanh"}, unary(Fn::atanh));
  define_unary({"floor"}, rounding(unary(Fn::floor)));
  define_unary({"ceil"}, rounding(unary(Fn::ceil)));
  define_unary({"trunc", "fix"}, rounding(unary(Fn::trunc)));
  define_unary({"round"}, rounding(round_away_from_zero));
  define_unary({"rint"}, rounding(round_ties_down));
  define_unary({"sign"}, sign);
  define_unary({"square"}, [](Builder& b, Value x) { return b.mul(x, x); });
  define_unary({"cbrt"}, cube_root);
  define_unary({"reciprocal"}, reciprocal_of());
  define_unary({"rsqrt"}, reciprocal_of(unary(Fn::sqrt)));
  define_unary({"rcbrt"}, reciprocal_of(cube_root));
  define_unary({"log2"}, times(std::numbers::log2e, unary(Fn::log)));
  define_unary({"log10"}, times(std::numbers::log10e, unary(Fn::log)));
  define_unary({"degrees"}, times(180 / std::numbers::pi));
  define_unary({"radians"}, times(std::numbers::pi / 180));
  define_unary({"logical_not"}, logical_not);
  define_unary({"_copy", "identity", "BlockGrad", "stop_gradient"},
               [](Builder& /*b*/, Value x) { return x; });
  define_unary({"_contrib_div_sqrt_dim"}, [](Builder& b, Value x) {
    return b.div(x, b.apply(Fn::sqrt, {b.cast(size_value(b, b.size(x, -1)), b.dtype(x))}));
  });

  define_binary({"elemwise_add", "_add", "_plus", "_Plus"}, {"broadcast_add", "broadcast_plus"},
                {"_plus_scalar", "_PlusScalar"}, binary(Fn::add));
  define_binary({"elemwise_sub", "_sub", "_minus", "_Minus"}, {"broadcast_sub", "broadcast_minus"},
                {"_minus_scalar", "_MinusScalar"}, binary(Fn::sub));
  define_binary({"elemwise_mul", "_mul", "_Mul"}, {"broadcast_mul"}, {"_mul_scalar", "_MulScalar"},
                binary(Fn::mul));
  define_binary({"elemwise_div", "_div", "_Div"}, {"broadcast_div"}, {"_div_scalar", "_DivScalar"},
                binary(Fn::div));
  define_binary({"_mod", "_Mod"}, {"broadcast_mod"}, {"_mod_scalar", "_ModScalar"}, remainder);
  define_binary({"_power", "_Power"}, {"broadcast_power"}, {"_power_scalar", "_PowerScalar"},
                power);
  define_binary({"_maximum", "_Maximum"}, {"broadcast_maximum"},
                {"_maximum_scalar", "_MaximumScalar"}, binary(Fn::max));
  define_binary({"_minimum", "_Minimum"}, {"broadcast_minimum"},
                {"_minimum_scalar", "_MinimumScalar"}, binary(Fn::min));
  define_binary({"_hypot"}, {"broadcast_hypot"}, {"_hypot_scalar"}, hypotenuse);
  define_scalar({"_rminus_scalar", "_RMinusScalar"}, swapped(binary(Fn::sub)));
  define_scalar({"_rdiv_scalar", "_RDivScalar"}, swapped(binary(Fn::div)));
  define_scalar({"_rmod_scalar", "_RModScalar"}, swapped(remainder));
  define_scalar({"_rpower_scalar", "_RPowerScalar"}, swapped(power));

  const std::map<std::string, Binary> predicates{
      {"equal", binary(Fn::equal)},           {"not_equal", differ},
      {"lesser", binary(Fn::less)},           {"lesser_equal", binary(Fn::less_equal)},
      {"greater", swapped(binary(Fn::less))}, {"greater_equal", swapped(binary(Fn::less_equal))},
      {"logical_and", logical(Fn::bit_and)},  {"logical_or", logical(Fn::bit_or)},
      {"logical_xor", logical(Fn::bit_xor)}};
  for (const auto& [name, function] : predicates) {
    define_binary({("_" + name).c_str()}, {("broadcast_" + name).c_str()},
                  {("_" + name + "_scalar").c_str()}, function);
  }

  define({"add_n", "ElementWiseSum"}, add_all);
  define({"where"}, where);
  define({"Cast", "cast", "amp_cast"}, cast);
  define({"amp_multicast"}, cast_to_common_type);
});

}  // namespace

Value cube_root(Builder& b, Value x) {
  return b.mul(sign(b, x), b.apply(Fn::pow, {b.apply(Fn::abs, {x}), 1.0 / 3}));
}

}  // namespace tensorkiln::frontends::mxnet
