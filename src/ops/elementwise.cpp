#include "ops/elementwise.h"

#include <cmath>

#include "ir/elements.h"
#include "ops/lanes.h"

namespace tensorkiln::ops {
namespace {

const AtLoad kDefinitions(define_ops<Elementwise>);

enum class Domain : std::uint8_t { all, numbers, floats, integers, bits };

struct Signature {
  std::size_t operands;
  Domain domain;

  bool takes(DType dtype) const {
    switch (domain) {
      case Domain::numbers: return dtype != DType::boolean;
      case Domain::floats: return is_float(dtype);
      case Domain::integers: return !is_float(dtype) && dtype != DType::boolean;
      case Domain::bits: return !is_float(dtype);
      default: return true;
    }
  }
};

#define X(name, operands, domain) Signature{operands, Domain::domain},
constexpr std::array kSignatures{TK_ELEMENTWISE_FUNCTIONS(X)};
#undef X

template <class T>
void apply_to_any(Fn fn, const Lanes<T>& lanes) {
  switch (fn) {
    case Fn::min: return lanes.each([](T x, T y) { return x < y || std::isnan(x) ? x : y; });
    case Fn::max: return lanes.each([](T x, T y) { return x > y || std::isnan(x) ? x : y; });
    case Fn::equal: return lanes.each(std::equal_to());
    case Fn::less: return lanes.each(std::less());
    case Fn::less_equal: return lanes.each(std::less_equal());
    case Fn::select:
      for (std::int64_t i = 0; i < lanes.count; ++i) {
        lanes.a[i] = lanes.a[i] != 0 ? lanes.b[i] : lanes.c[i];
      }
      return;
    default: fail<InternalError>("{} has no evaluation", fn);
  }
}

void apply_to_floats(Fn fn, const Lanes<double>& lanes) {
  switch (fn) {
    case Fn::neg: return lanes.each([](double x, double) { return -x; });
    case Fn::abs: return lanes.each_unary(std::fabs);
    case Fn::floor: return lanes.each_unary(std::floor);
    case Fn::ceil: return lanes.each_unary(std::ceil);
    case Fn::round: return lanes.each_unary(std::nearbyint);
    case Fn::trunc: return lanes.each_unary(std::trunc);
    case Fn::sqrt: return lanes.each_unary(std::sqrt);
    case Fn::exp: return lanes.each_unary(std::exp);
    case Fn::expm1: return lanes.each_unary(std::expm1);
    case Fn::log: return lanes.each_unary(std::log);
    case Fn::log1p: return lanes.each_unary(std::log1p);
    case Fn::sin: return lanes.each_unary(std::sin);
    case Fn::cos: return lanes.each_unary(std::cos);
    case Fn::tan: return lanes.each_unary(std::tan);
    case Fn::asin: return lanes.each_unary(std::asin);
    case Fn::acos: return lanes.each_unary(std::acos);
    case Fn::atan: return lanes.each_unary(std::atan);
    case Fn::sinh: return lanes.each_unary(std::sinh);
    case Fn::cosh: return lanes.each_unary(std::cosh);
    case Fn::tanh: return lanes.each_unary(std::tanh);
    case Fn::asinh: return lanes.each_unary(std::asinh);
    case Fn::acosh: return lanes.each_unary(std::acosh);
    case Fn::atanh: return lanes.each_unary(std::atanh);
    case Fn::erf: return lanes.each_unary(std::erf);
    case Fn::erfc: return lanes.each_unary(std::erfc);
    case Fn::lgamma:
      // std::lgamma writes the sign to a global.
      return lanes.each([sign = 0](double x, double) mutable { return ::lgamma_r(x, &sign); });
    case Fn::sigmoid: return lanes.each([](double x, double) { return 1 / (1 + std::exp(-x)); });
    case Fn::add: return lanes.each(std::plus());
    case Fn::sub: return lanes.each(std::minus());
    case Fn::mul: return lanes.each(std::multiplies());
    case Fn::div: return lanes.each(std::divides());
    case Fn::rem: return lanes.each([](double x, double y) { return std::fmod(x, y); });
    case Fn::pow: return lanes.each([](double x, double y) { return std::pow(x, y); });
    case Fn::atan2: return lanes.each([](double x, double y) { return std::atan2(x, y); });
    default: return apply_to_any(fn, lanes);
  }
}

template <class T>
void apply_to_integers(Fn fn, DType dtype, const Lanes<T>& lanes) {
  using Wrapping = std::uint64_t;
  const auto negates = [](T divisor) { return std::is_signed_v<T> && divisor == T(-1); };
  switch (fn) {
    case Fn::neg: return lanes.each([](Wrapping x, T) { return -x; });
    case Fn::abs: return lanes.each([](T x, T) { return x > 0 ? Wrapping(x) : -Wrapping(x); });
    case Fn::add: return lanes.each(std::plus<Wrapping>());
    case Fn::sub: return lanes.each(std::minus<Wrapping>());
    case Fn::mul: return lanes.each(std::multiplies<Wrapping>());
    case Fn::div:
      return lanes.each([&](T x, T y) {
        return y == 0 ? 0 : negates(y) ? T(-Wrapping(x)) : x / y;
      });
    case Fn::rem: return lanes.each([&](T x, T y) { return y == 0 || negates(y) ? 0 : x % y; });
    case Fn::bit_not:
      return lanes.each([&](T x, T) { return dtype == DType::boolean ? x ^ 1 : ~x; });
    case Fn::bit_and: return lanes.each(std::bit_and());
    case Fn::bit_or: return lanes.each(std::bit_or());
    case Fn::bit_xor: return lanes.each(std::bit_xor());
    case Fn::shift_left:
      return lanes.each([](Wrapping x, Wrapping y) { return y < 64 ? x << y : 0; });
    case Fn::shift_right:
      return lanes.each([](T x, Wrapping y) { return y < 64 ? x >> y : x >> 63 >> 1; });
    default: return apply_to_any(fn, lanes);
  }
}

}  // namespace

void apply(Fn fn, DType, const Lanes<double>& lanes) { apply_to_floats(fn, lanes); }

void apply(Fn fn, DType dtype, const Lanes<std::int64_t>& lanes) {
  if (dtype != DType::uint64) return apply_to_integers(fn, dtype, lanes);
  const auto unsign = [](const std::int64_t* p) {
    return reinterpret_cast<const std::uint64_t*>(p);
  };
  apply_to_integers<std::uint64_t>(
      fn, dtype,
      {reinterpret_cast<std::uint64_t*>(lanes.a), unsign(lanes.b), unsign(lanes.c), lanes.count});
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape result = a;
  for (std::size_t i = 0; i < b.size(); ++i) {
    Dim& dim = result[a.size() - b.size() + i];
    TK_RULE(dim == b[i] || dim == 1 || b[i] == 1, "the sizes {} and {} do not broadcast", dim,
            b[i]);
    if (dim == 1) dim = b[i];
  }
  return result;
}

Type Elementwise::infer(const Types& inputs) const {
  const Signature& signature = kSignatures[static_cast<std::size_t>(fn)];
  expect_inputs(inputs, signature.operands);
  const DType operands = inputs.back().dtype;
  TK_RULE(signature.takes(operands), "{} does not take {}", fn, operands);
  TK_RULE(fn == Fn::cast || dtype == (is_comparison(fn) ? DType::boolean : operands),
          "{} does not give {}", fn, dtype);
  Shape shape;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const DType expected = fn == Fn::select && i == 0 ? DType::boolean : operands;
    TK_RULE(inputs[i].dtype == expected, "operand {} of {} must be {}", i, fn, expected);
    shape = broadcast_shapes(shape, inputs[i].shape);
  }
  return {dtype, shape};
}

Tensor Elementwise::evaluate(const Tensors& inputs) const {
  if (fn == Fn::cast) return inputs[0].clone(dtype);
  const Ints sizes =
      static_sizes(infer(map(inputs, [](const Tensor& t) { return t.type(); })).shape);
  Tensors tensors = map(inputs, [&](const Tensor& input) { return input.broadcast_to(sizes); });
  tensors.insert(tensors.begin(), Tensor::empty(dtype, sizes, tensors[0].order()));

  const DType operands = inputs.back().dtype;
  with_carrier(operands, [&]<class T>(T) {
    std::array<std::array<T, kRunLength>, 3> values{};
    for_each_run(tensors, [&](std::span<const Run> runs, std::int64_t count) {
      for (std::size_t i = 1; i < runs.size(); ++i) load(runs[i], count, values[i - 1].data());
      apply(fn, operands, Lanes<T>{values[0].data(), values[1].data(), values[2].data(), count});
      store(values[0].data(), count, runs[0]);
    });
  });
  return tensors[0];
}

}  // namespace tensorkiln::ops
