#include <cmath>
#include <limits>
#include <numbers>

#include "frontends/aten/call.h"
#include "frontends/common/formulas.h"

namespace tensorkiln::frontends::aten {
namespace {

using ops::Fn;

Value scaled_by_alpha(Builder& b, Call& call, std::string_view name) {
  const Value x = call.operand(name);
  if (call.known_number("alpha") == 1) return x;
  return b.apply(b.dtype(x) == DType::boolean ? Fn::bit_and : Fn::mul, {x, call.operand("alpha")});
}

Value add(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const Fn fn = b.dtype(x) == DType::boolean ? Fn::bit_or : Fn::add;
  return b.apply(fn, {x, scaled_by_alpha(b, call, "other")});
}

Value multiply(Builder& b, Call& call) {
  const Fn fn = call.result().dtype == DType::boolean ? Fn::bit_and : Fn::mul;
  return b.apply(fn, {call.operand("self"), call.operand("other")});
}

Value divide(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const Value y = call.operand("other");
  if (!call.has("rounding_mode")) return b.div(x, y);
  if (call.text("rounding_mode") == "floor") return floor_divide(b, x, y);
  return is_float(b.dtype(x)) ? b.apply(Fn::trunc, {b.div(x, y)}) : b.div(x, y);
}

Value power(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const std::optional<double> exponent = call.known_number("exponent");
  if (!is_float(b.dtype(x))) {
    return exponent >= 0 ? whole_power(b, x, call.integer("exponent"))
                         : integer_power(b, x, call.operand("exponent"));
  }
  const MaybeValue simple = exponent ? simple_power(b, x, *exponent) : std::nullopt;
  return simple ? *simple : b.apply(Fn::pow, {x, call.operand("exponent")});
}

Value clamp_between(Builder& b, Call& call) {
  Value x = call.operand("self");
  if (call.has("min")) x = b.max(x, call.operand("min"));
  return call.has("max") ? b.min(x, call.operand("max")) : x;
}

/// Tells the zeros apart by their reciprocals. NaN counts as positive.
Value sign_bit(Builder& b, Value x) {
  return b.less(is_float(b.dtype(x)) ? b.add(x, b.div(1.0, x)) : x, 0.0);
}

Value copy_sign(Builder& b, Call& call) {
  const Value size = b.apply(Fn::abs, {call.operand("self")});
  return b.select(sign_bit(b, call.operand("other")), b.apply(Fn::neg, {size}), size);
}

/// Divided by the larger side first, so that no square overflows.
Value hypot(Builder& b, Call& call) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Value x = b.apply(Fn::abs, {call.operand("self")});
  const Value y = b.apply(Fn::abs, {call.operand("other")});
  const Value larger = b.max(x, y);
  const Value ratio = b.select(b.equal(larger, 0.0), 0.0, b.div(b.min(x, y), larger));
  const Value length = b.mul(larger, b.apply(Fn::sqrt, {b.add(b.mul(ratio, ratio), 1.0)}));
  return b.select(b.apply(Fn::bit_or, {b.equal(x, kInfinity), b.equal(y, kInfinity)}), kInfinity,
                  length);
}

Value round_to_decimals(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const double decimals = call.number("decimals");
  const double scale = std::pow(10, std::abs(decimals));
  if (decimals == 0 && !is_float(b.dtype(x))) return x;
  return decimals < 0 ? b.mul(b.apply(Fn::round, {b.div(x, scale)}), scale)
                      : b.div(b.apply(Fn::round, {b.mul(x, scale)}), scale);
}

auto unless_nan(Fn fn) {
  return [fn](Builder& b, Call& call) {
    const Value x = call.operand("self");
    const Value y = call.operand("other");
    return b.select(is_nan(b, x), y, b.select(is_nan(b, y), x, b.apply(fn, {x, y})));
  };
}

auto unary(Fn fn) {
  return [fn](Builder& b, Call& call) { return b.apply(fn, {call.operand("self")}); };
}

auto binary(Fn fn) {
  return [fn](Builder& b, Call& call) {
    return b.apply(fn, {call.operand("self"), call.operand("other")});
  };
}

auto rounding(Fn fn) {
  return [fn](Builder& b, Call& call) {
    const Value x = call.operand("self");
    return is_float(b.dtype(x)) ? b.apply(fn, {x}) : x;
  };
}

auto logarithm(double log_of_base) {
  return [log_of_base](Builder& b, Call& call) {
    return b.div(b.apply(Fn::log, {call.operand("self")}), log_of_base);
  };
}

const AtLoad kConverters([] {
  define({"add"}, add);
  define({"sub"}, [](Builder& b, Call& call) {
    const Value x = call.operand("self");
    return b.sub(x, scaled_by_alpha(b, call, "other"));
  });
  define({"rsub"}, [](Builder& b, Call& call) {
    const Value x = call.operand("other");
    return b.sub(x, scaled_by_alpha(b, call, "self"));
  });
  define({"mul"}, multiply);
  define({"div"}, divide);
  define({"floor_divide"}, [](Builder& b, Call& call) {
    const Value x = call.operand("self");
    return floor_divide(b, x, call.operand("other"));
  });
  define({"remainder"}, [](Builder& b, Call& call) {
    const Value x = call.operand("self");
    return modulo(b, x, call.operand("other"));
  });
  define({"fmod"}, binary(Fn::rem));
  define({"pow"}, power);
  define({"atan2"}, binary(Fn::atan2));
  define({"minimum"}, binary(Fn::min));
  define({"maximum"}, binary(Fn::max));
  define({"fmin"}, unless_nan(Fn::min));
  define({"fmax"}, unless_nan(Fn::max));
  define({"hypot"}, hypot);
  define({"copysign"}, copy_sign);
  define({"signbit"},
         [](Builder& b, Call& call) { return sign_bit(b, b.widen(call.tensor("self"))); });
  define({"exp2"}, [](Builder& b, Call& call) {
    return b.apply(Fn::pow, {2.0, call.operand("self")});
  });
  define({"ldexp"}, [](Builder& b, Call& call) {
    const Value x = call.operand("self");
    return b.mul(x, b.apply(Fn::pow, {2.0, call.operand("other")}));
  });
  define({"clamp", "clamp_min", "clamp_max"}, clamp_between);

  // These have the same names in ATen.
  for (const Fn fn :
       {Fn::neg,   Fn::abs,   Fn::sqrt,  Fn::exp,  Fn::expm1, Fn::log,    Fn::log1p,  Fn::sin,
        Fn::cos,   Fn::tan,   Fn::asin,  Fn::acos, Fn::atan,  Fn::sinh,   Fn::cosh,   Fn::tanh,
        Fn::asinh, Fn::acosh, Fn::atanh, Fn::erf,  Fn::erfc,  Fn::lgamma, Fn::sigmoid}) {
    define({std::string(enum_name(fn)).c_str()}, unary(fn));
  }
  define({"floor"}, rounding(Fn::floor));
  define({"ceil"}, rounding(Fn::ceil));
  define({"round"}, rounding(Fn::round));
  define({"round.decimals"}, round_to_decimals);
  define({"trunc"}, rounding(Fn::trunc));
  define({"sign"}, [](Builder& b, Call& call) { return sign(b, call.operand("self")); });
  define({"_neg_view"}, unary(Fn::neg));
  // PyTorch has changed its mind about -0.
  for (const bool sees_sign : {false, true}) {
    const auto angle = [sees_sign](Builder& b, Call& call) {
      const Value x = call.operand("self");
      return Values{b.apply(Fn::atan2, {0.0, sees_sign ? x : b.select(b.equal(x, 0.0), 0.0, x)})};
    };
    converters().add("aten::angle", angle,
                     {"", {{"torch", VersionRange(sees_sign ? ">=2.16" : "<2.16")}}});
  }
  define({"log2"}, logarithm(std::numbers::ln2));
  define({"log10"}, logarithm(std::numbers::ln10));
  define({"reciprocal"}, [](Builder& b, Call& call) { return b.div(1.0, call.operand("self")); });
  define({"rsqrt"}, [](Builder& b, Call& call) {
    return b.div(1.0, b.apply(Fn::sqrt, {call.operand("self")}));
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
