#include "ops/elementwise.h"

#include <cctype>

#include "export/scope.h"

namespace tensorkiln::onnx_export {
namespace {

using ops::Fn;

Wire boolean_op(Scope& s, const std::string& type, const Wires& inputs) {
  return s.op(type, inputs, {}, DType::boolean);
}

Wires operands(Scope& s, const Node& node, Wire (*prepare)(Scope&, const Wire&)) {
  return map(node.inputs, [&](Value value) { return prepare(s, s.in(value)); });
}

Wire equal(Scope& s, const Wire& a, const Wire& b) {
  if (!is_float(a.dtype) || s.opset() >= 11) return boolean_op(s, "Equal", {a, b});
  const Wire apart = s.op("Or", {less(s, a, b), less(s, b, a)});
  return s.op("Not", {s.op("Or", {apart, s.op("Or", {is_nan(s, a), is_nan(s, b)})})});
}

Wire maximum(Scope& s, const Node& node) {
  const Wires x = operands(s, node, ordered);
  const bool keeps_shape = s.shape(node.inputs[0]) == s.shape(node.output());
  if (is_float(x[0].dtype) && s.literal(node.inputs[1]) == 0.0 && keeps_shape) {
    return s.op("Relu", {x[0]});
  }
  if (is_float(x[0].dtype) || s.opset() >= 12) return s.op("Max", x);
  return where(s, less(s, x[0], x[1]), x[1], x[0]);
}

/// Runtimes differ in what an integer's division by 0 does.
Wire divide(Scope& s, const Node& node, bool gives_rest) {
  const Wires x = operands(s, node, ordered);
  if (is_float(x[0].dtype) && !gives_rest) return s.op("Div", x);
  if (is_float(x[0].dtype)) {
    s.need(10, "a floating-point remainder");
    return s.op("Mod", x, {{"fmod", std::int64_t{1}}});
  }
  const auto by = [&](const Wire& divisor) {
    const Wire quotient = s.op("Div", {x[0], divisor});
    return gives_rest ? s.op("Sub", {x[0], s.op("Mul", {quotient, divisor})}) : quotient;
  };
  if (s.literal(node.inputs[1]).value_or(0) != 0) return by(x[1]);
  const Wire is_nonzero = s.cast(x[1], DType::boolean);
  const Wire result = by(s.op("Add", {x[1], s.cast(s.op("Not", {is_nonzero}), x[1].dtype)}));
  return gives_rest ? result : s.op("Mul", {result, s.cast(is_nonzero, result.dtype)});
}

Wire invert(Scope& s, const Wire& x) { return s.op("Sub", {s.number(-1, x.dtype), x}); }

/// ONNX shifts only unsigned numbers, and only by less than their width.
Wire shift(Scope& s, const Node& node, const std::string& direction) {
  const Wire x = s.cast(s.in(node.inputs[0]), DType::int64);
  const Wire amount = s.cast(s.in(node.inputs[1]), DType::int64);
  const Wire zero = s.number(0, DType::int64);
  const Wire fits = s.op("And", {less(s, s.number(-1, DType::int64), amount),
                                 less(s, amount, s.number(64, DType::int64))});
  const auto moved = [&](const Wire& bits) {
    const Wires inputs{s.cast(bits, DType::uint64),
                       s.cast(where(s, fits, amount, zero), DType::uint64)};
    const Wire result = s.op("BitShift", inputs, {{"direction", direction}});
    return where(s, fits, s.cast(result, DType::int64), zero);
  };
  if (direction == "LEFT" || !is_signed(s.graph().type(node.output()).dtype)) return moved(x);
  return where(s, less(s, x, zero), invert(s, moved(invert(s, x))), moved(x));
}

std::string capitalised(std::string_view name) {
  return static_cast<char>(std::toupper(name[0])) + std::string(name.substr(1));
}

template <class Function>
void define_function(Fn fn, Function function, std::string_view opsets = ">=9") {
  define(enum_name(fn), opsets, function);
}

const AtLoad kEmitters([] {
  for (const Fn fn : {Fn::neg,  Fn::floor, Fn::ceil,  Fn::round,  Fn::sqrt,  Fn::exp,  Fn::log,
                      Fn::sin,  Fn::cos,   Fn::tan,   Fn::asin,   Fn::acos,  Fn::atan, Fn::sinh,
                      Fn::cosh, Fn::tanh,  Fn::asinh, Fn::acosh,  Fn::atanh, Fn::erf,  Fn::add,
                      Fn::sub,  Fn::mul,   Fn::pow,   Fn::sigmoid}) {
    const auto namesake = [fn](Scope& s, const Node& n) {
      return s.op(capitalised(enum_name(fn)), operands(s, n, carried));
    };
    define_function(fn, namesake, fn == Fn::round ? ">=11" : ">=9");
  }
  for (const Fn fn : {Fn::bit_and, Fn::bit_or, Fn::bit_xor}) {
    define_function(fn, [fn](Scope& s, const Node& n) {
      const std::string type = capitalised(enum_name(fn).substr(4));
      const Wires x{s.in(n.inputs[0]), s.in(n.inputs[1])};
      if (x[0].dtype == DType::boolean) return s.op(type, x);
      s.need(18, "logic on the bits of integers");
      return s.op("Bitwise" + type, x);
    });
  }
  define_function(Fn::bit_not, [](Scope& s, const Node& n) {
    const Node* test = s.graph().producer(n.inputs[0]);
    if (test != nullptr && is_function(test->op, Fn::equal) && test->inputs[0] == test->inputs[1] &&
        is_float(s.graph().type(test->inputs[0]).dtype) && !s.graph().is_constant(*test)) {
      return is_nan(s, s.in(test->inputs[0]));
    }
    const Wire x = s.in(n.inputs[0]);
    return x.dtype == DType::boolean ? s.op("Not", {x}) : invert(s, carried(s, x));
  });
  define_function(Fn::abs,
                  [](Scope& s, const Node& n) { return s.op("Abs", operands(s, n, ordered)); });
  define_function(Fn::div, [](Scope& s, const Node& n) { return divide(s, n, false); });
  define_function(Fn::rem, [](Scope& s, const Node& n) { return divide(s, n, true); });
  define_function(Fn::max, maximum);
  define_function(Fn::min, [](Scope& s, const Node& n) {
    const Wires x = operands(s, n, ordered);
    return minimum(s, x[0], x[1]);
  });
  define_function(Fn::equal, [](Scope& s, const Node& n) {
    const Wires x = operands(s, n, carried);
    return equal(s, x[0], x[1]);
  });
  define_function(Fn::less, [](Scope& s, const Node& n) {
    return boolean_op(s, "Less", operands(s, n, ordered));
  });
  define_function(
      Fn::less_equal,
      [](Scope& s, const Node& n) {
        const Wires x = operands(s, n, ordered);
        return s.op("Or", {less(s, x[0], x[1]), equal(s, carried(s, x[0]), carried(s, x[1]))});
      },
      ">=9,<16");
  define_function(
      Fn::less_equal,
      [](Scope& s, const Node& n) { return boolean_op(s, "LessOrEqual", operands(s, n, ordered)); },
      ">=16");
  define_function(Fn::select, [](Scope& s, const Node& n) {
    return where(s, s.in(n.inputs[0]), s.in(n.inputs[1]), s.in(n.inputs[2]));
  });
  define_function(Fn::cast, [](Scope& s, const Node& n) { return s.in(n.inputs[0]); });
  define_function(
      Fn::shift_left, [](Scope& s, const Node& n) { return shift(s, n, "LEFT"); }, ">=11");
  define_function(
      Fn::shift_right, [](Scope& s, const Node& n) { return shift(s, n, "RIGHT"); }, ">=11");
});

}  // namespace

Wire carried(Scope& s, const Wire& x) {
  if (is_float(x.dtype) || x.dtype == DType::int32) return x;
  return s.cast(x, bytes_of(x.dtype) < 4 ? DType::int32 : DType::int64);
}

Wire ordered(Scope& s, const Wire& x) {
  if (x.dtype != DType::uint64) return carried(s, x);
  s.need(14, "arithmetic on uint64");
  return x;
}

Wire less(Scope& s, const Wire& a, const Wire& b) { return boolean_op(s, "Less", {a, b}); }

Wire where(Scope& s, const Wire& condition, const Wire& a, const Wire& b) {
  const Wire first = carried(s, a);
  return s.cast(s.op("Where", {condition, first, carried(s, b)}, {}, first.dtype), a.dtype);
}

Wire minimum(Scope& s, const Wire& a, const Wire& b) {
  if (is_float(a.dtype) || s.opset() >= 12) return s.op("Min", {a, b});
  return where(s, less(s, a, b), a, b);
}

Wire is_nan(Scope& s, const Wire& x) {
  if (s.dialect().has("IsNaN", 9) || s.opset() < 11) return boolean_op(s, "IsNaN", {x});
  return s.op("Not", {boolean_op(s, "Equal", {x, x})});
}

}  // namespace tensorkiln::onnx_export
