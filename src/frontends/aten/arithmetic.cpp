#include <cmath>
#include <numbers>

#include "frontends/aten/call.h"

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

Value whole_power(Builder& b, Value x, std::int64_t exponent) {
  if (exponent == 0) return b.full(b.shape(x), 1, b.dtype(x));
  if (exponent == 1) return x;
  const Value even = whole_power(b, b.mul(x, x), exponent / 2);
  return exponent % 2 == 0 ? even : b.mul(even, x);
}

Value power(Builder& b, Call& call) {
  const Value x = call.operand("self");
  const std::optional<double> exponent = call.known_number("exponent");
  if (!is_float(b.dtype(x))) {
    TK_SUPPORTED(exponent >= 0, "for integers, 'exponent' must be a fixed number, 0 or more");
    return whole_power(b, x, call.integer("exponent"));
  }
  if (exponent && (*exponent == 2 || *exponent == 3))
    return whole_power(b, x, std::lround(*exponent));
  if (exponent == 0.5) return b.apply(Fn::sqrt, {x});
  if (exponent == -0.5) return b.div(1.0, b.apply(Fn::sqrt, {x}));
  return b.apply(Fn::pow, {x, call.operand("exponent")});
}

Value clamp_between(Builder& b, Call& call) {
  Value x = call.operand("self");
  if (call.has("min")) x = b.max(x, call.operand("min"));
  return call.has("max") ? b.min(x, call.operand("max")) : x;
}

Value sign(Builder& b, Call& call) {
  const Value x = call.operand("self");
  if (b.dtype(x) == DType::boolean) return x;
  return b.sub(b.cast(b.less(0.0, x), b.dtype(x)), b.cast(b.less(x, 0.0), b.dtype(x)));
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
  define({"clamp", "clamp_min", "clamp_max"}, clamp_between);

  // These have the same names in ATen.
  for (const Fn fn : {Fn::neg,  Fn::abs,  Fn::sqrt,  Fn::exp,   Fn::expm1, Fn::log,  Fn::log1p,
                      Fn::sin,  Fn::cos,  Fn::tan,   Fn::asin,  Fn::acos,  Fn::atan, Fn::sinh,
                      Fn::cosh, Fn::tanh, Fn::asinh, Fn::acosh, Fn::atanh, Fn::erf,  Fn::sigmoid}) {
    define({std::string(enum_name(fn)).c_str()}, unary(fn));
  }
  define({"floor"}, rounding(Fn::floor));
  define({"ceil"}, rounding(Fn::ceil));
  define({"round"}, rounding(Fn::round));
  define({"trunc"}, rounding(Fn::trunc));
  define({"sign"}, sign);
  define({"log2"}, logarithm(std::numbers::ln2));
  define({"log10"}, logarithm(std::numbers::ln10));
  define({"reciprocal"}, [](Builder& b, Call& call) { return b.div(1.0, call.operand("self")); });
  define({"rsqrt"}, [](Builder& b, Call& call) {
    return b.div(1.0, b.apply(Fn::sqrt, {call.operand("self")}));
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
