#include "frontends/onnx/known_values.h"

#include <cmath>

#include "ir/elements.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace tensorkiln::frontends::onnx {
namespace {

using Fraction = KnownValues::Fraction;
using Number = KnownValues::Number;
using ops::Fn;

/// Larger constants are left to the passes.
constexpr std::int64_t kMostConstantElements = 1 << 16;
/// A size whose formula is longer is read when the engine runs.
constexpr std::size_t kLongestFormula = 1000;
constexpr std::int64_t kMostValuesTried = 1 << 16;
constexpr std::int64_t kFinestDenominator = 1024;

Number number_of(double real) {
  for (std::int64_t denominator = 1; denominator <= kFinestDenominator; denominator *= 2) {
    const double scaled = real * static_cast<double>(denominator);
    const bool is_negative_zero = real == 0 && std::signbit(real);
    if (std::abs(scaled) < 0x1p53 && scaled == std::floor(scaled) && !is_negative_zero) {
      return Fraction{static_cast<std::int64_t>(scaled), denominator};
    }
  }
  return real;
}

std::vector<Number> numbers_in(const Tensor& tensor) {
  const Tensor wide = tensor.dense(is_float(tensor.dtype) ? DType::float64 : DType::int64);
  return map(iota(0, tensor.elements()), [&](std::int64_t i) -> Number {
    if (is_float(tensor.dtype)) return number_of(wide.as<double>()[i]);
    const std::int64_t whole = wide.as<std::int64_t>()[i];
    return whole < 0 && tensor.dtype == DType::uint64 ? Number() : Fraction{whole};
  });
}

std::optional<Tensor> tensor_of(const std::vector<Number>& numbers, DType dtype,
                                const Ints& sizes) {
  const Tensor wide = Tensor::empty(is_float(dtype) ? DType::float64 : DType::int64, sizes);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const auto* fraction = std::get_if<Fraction>(&numbers[i]);
    if (const auto* real = std::get_if<double>(&numbers[i])) {
      wide.as<double>()[i] = *real;
    } else if (fraction == nullptr || !fraction->numerator.is_static()) {
      return std::nullopt;
    } else if (is_float(dtype)) {
      wide.as<double>()[i] = static_cast<double>(fraction->numerator.value()) /
                             static_cast<double>(fraction->denominator);
    } else {
      wide.as<std::int64_t>()[i] = fraction->numerator.value();
    }
  }
  return wide.dense(dtype);
}

/// A tensor of `first`, `first + 1`, ...
Tensor positions(const Shape& shape, std::int64_t first) {
  Tensor result = Tensor::empty(DType::int64, static_sizes(shape));
  std::iota(result.as<std::int64_t>(), result.as<std::int64_t>() + result.elements(), first);
  return result;
}

std::vector<Number> pick_at(const std::vector<Number>& numbers, const Tensor& places) {
  const Tensor dense = places.dense(DType::int64);
  return pick(numbers, Ints(dense.as<std::int64_t>(), dense.as<std::int64_t>() + dense.elements()));
}

bool is_rounding(Fn fn, DType to) {
  return fn == Fn::floor || fn == Fn::ceil || fn == Fn::trunc || (fn == Fn::cast && !is_float(to));
}

/// Whether the type holds the numerator without rounding or wrapping. Sizes are taken to fit 32
/// bits, as their bounds may be far too wide.
bool holds(DType dtype, const Dim& numerator) {
  if (dtype == DType::int64 || dtype == DType::int32) return true;
  const Dim::Bounds range = numerator.bounds();
  const std::int64_t limit = dtype == DType::float64   ? std::int64_t{1} << 53
                             : dtype == DType::float32 ? 1 << 24
                                                       : 127;
  return range.max <= limit && range.min >= (is_signed(dtype) ? -limit : 0);
}

}  // namespace

std::optional<Tensor> KnownValues::data(Value x) { return find(x).data; }

std::vector<std::optional<Dim>> KnownValues::integers(Value x) {
  if (!find(x).data && !is_worth_following(x)) {
    const Dim count = graph_.type(x).elements();
    const bool is_small = count.is_static() && count.value() <= kMostElements;
    return std::vector<std::optional<Dim>>(is_small ? count.value() : 0);
  }
  return map(numbers_of(x), [](const Number& number) {
    const auto* fraction = std::get_if<Fraction>(&number);
    const bool is_whole = fraction != nullptr && fraction->denominator == 1;
    return is_whole ? std::optional(fraction->numerator) : std::nullopt;
  });
}

Dim::Bounds KnownValues::bounds(const Dim& size) {
  const Ints ids = size.symbols();
  if (ids.size() < 2 || !all_equal(ids, ids[0])) return size.bounds();
  const Symbol& symbol = graph_.symbols[ids[0]];
  if (symbol.max - symbol.min > kMostValuesTried) return size.bounds();
  const auto entry = bounds_.try_emplace(size.text(), Dim::Bounds{size.opt(), size.opt()});
  Dim::Bounds& range = entry.first->second;
  Bindings bindings(graph_.symbols.size());
  for (std::int64_t value = symbol.min; entry.second && value <= symbol.max; ++value) {
    bindings[symbol.id] = value;
    const std::int64_t result = size.at(bindings);
    range = {std::min(range.min, result), std::max(range.max, result)};
  }
  return range;
}

bool KnownValues::is_worth_following(Value x) const {
  const Node* node = graph_.producer(x);
  const Type& type = graph_.type(x);
  return node != nullptr && !node->op.is_barrier() && !node->op.is<Placeholder>() &&
         node->outputs.size() == 1 && is_static(type.shape) &&
         type.elements().value() <= (graph_.is_constant(x) ? kMostConstantElements : kMostElements);
}

const KnownValues::Entry& KnownValues::find(Value x) {
  // A chain may be as long as the model, so this does not recurse.
  for (Values pending{x}; !pending.empty();) {
    const Value value = pending.back();
    const std::size_t depth = pending.size();
    if (const Tensor* held = graph_.data(value)) {
      entries_.try_emplace(value.id, Entry{*held});
    } else if (!is_worth_following(value)) {
      entries_.try_emplace(value.id);
    } else if (!entries_.contains(value.id)) {
      const Node& node = *graph_.producer(value);
      for (const Value input : node.inputs) {
        if (!entries_.contains(input.id)) pending.push_back(input);
      }
      if (pending.size() > depth) continue;
      entries_[value.id] = evaluate(node);
    }
    pending.pop_back();
  }
  return entries_.at(x.id);
}

KnownValues::Entry KnownValues::evaluate(const Node& node) {
  const Type& type = graph_.type(node.output());
  const auto entry_of = [&](Value input) -> const Entry& { return entries_.at(input.id); };
  try {
    if (node.op.is_static() && all_of(node.inputs, [&](Value v) { return entry_of(v).data; })) {
      return {node.op.evaluate(map(node.inputs, [&](Value v) { return *entry_of(v).data; }))[0]};
    }
    const auto is_small = [&](Value input) {
      const Type& operand = graph_.type(input);
      return is_static(operand.shape) && operand.elements().value() <= kMostElements;
    };
    if (!is_small(node.output()) || !all_of(node.inputs, is_small)) return {};
    std::vector<Number> numbers = follow(node);
    if (all_of(numbers, [](const Number& number) { return number.index() == 0; })) return {};
    if (auto fixed = tensor_of(numbers, type.dtype, static_sizes(type.shape))) return {fixed};
    return {std::nullopt, std::move(numbers)};
  } catch (const InputError&) {
    return {};  // An overflow or a bad index is for the run to report, if it gets there.
  }
}

std::vector<Number> KnownValues::numbers_of(Value x) const {
  const Entry& entry = entries_.at(x.id);
  if (entry.data) return numbers_in(*entry.data);
  return entry.numbers.empty() ? std::vector<Number>(graph_.type(x).elements().value())
                               : entry.numbers;
}

std::vector<Number> KnownValues::follow(const Node& node) {
  if (node.op.is<ops::Elementwise>()) return follow_elementwise(node);
  if (node.op.is<ops::Reduce>()) return follow_reduction(node);
  const auto* counting = node.op.as<ops::Iota>();
  if (counting == nullptr) return follow_movement(node);
  const Number step = numbers_of(node.inputs[0])[0];
  if (step.index() == 0) return {};
  return map(iota(0, counting->count.value()), [&](std::int64_t i) -> Number {
    return Fraction{counting->first + std::get<Fraction>(step).numerator * i};
  });
}

/// Moves the elements' positions, and then looks the elements up.
std::vector<Number> KnownValues::follow_movement(const Node& node) const {
  const bool gathers = node.op.is<ops::Gather>();
  if (!node.op.is_static() || !(gathers || node.op.is_view() || node.op.is<ops::Concat>()))
    return {};
  std::vector<Number> all;
  Tensors operands;
  for (const Value input : node.inputs) {
    if (gathers && !operands.empty()) {
      if (!entries_.at(input.id).data) return {};
      operands.push_back(*entries_.at(input.id).data);
      continue;
    }
    operands.push_back(positions(graph_.type(input).shape, std::ssize(all)));
    const std::vector<Number> numbers = numbers_of(input);
    all.insert(all.end(), numbers.begin(), numbers.end());
  }
  return pick_at(all, node.op.evaluate(operands)[0]);
}

std::vector<Number> KnownValues::follow_elementwise(const Node& node) {
  const Ints sizes = static_sizes(graph_.type(node.output()).shape);
  const Types types = map(node.inputs, [&](Value input) { return graph_.type(input); });
  const auto operands = map(node.inputs, [&](Value input) {
    return pick_at(numbers_of(input), positions(graph_.type(input).shape, 0).broadcast_to(sizes));
  });
  return map(iota(0, product(sizes)), [&](std::int64_t i) {
    return apply(node.op, map(operands, [&](const auto& numbers) { return numbers[i]; }), types);
  });
}

std::vector<Number> KnownValues::follow_reduction(const Node& node) {
  const Type& type = graph_.type(node.inputs[0]);
  const ops::Reduction kind = node.op.as<ops::Reduce>()->kind;
  const std::vector<Number> numbers = numbers_of(node.inputs[0]);
  if (graph_.type(node.output()).elements() != 1 || numbers.empty() || is_float(type.dtype))
    return {};
  const Fn fn = kind == ops::Reduction::sum       ? Fn::add
                : kind == ops::Reduction::product ? Fn::mul
                : kind == ops::Reduction::min     ? Fn::min
                                                  : Fn::max;
  Number total = numbers[0];
  for (std::size_t i = 1; i < numbers.size(); ++i) {
    total = apply(ops::Elementwise{fn, type.dtype}, {total, numbers[i]}, {type, type});
  }
  return {total};
}

Number KnownValues::apply(const Op& op, const std::vector<Number>& operands, const Types& types) {
  const ops::Elementwise& function = *op.as<ops::Elementwise>();
  const auto* condition = std::get_if<Fraction>(&operands[0]);
  if (function.fn == Fn::select && condition != nullptr && condition->numerator.is_static()) {
    return operands[condition->numerator == 0 ? 2 : 1];
  }
  if (any_of(operands, [](const Number& number) { return number.index() == 0; })) return {};

  Tensors fixed;
  std::vector<Fraction> fractions;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (auto scalar = tensor_of({operands[i]}, types[i].dtype, {})) fixed.push_back(*scalar);
    const auto* fraction = std::get_if<Fraction>(&operands[i]);
    // Floating point rounds n / 3, though never past a whole number.
    const bool is_exact = fraction != nullptr && kFinestDenominator % fraction->denominator == 0;
    if (is_exact || (fraction != nullptr && is_rounding(function.fn, function.dtype))) {
      fractions.push_back(*fraction);
    }
  }
  if (fixed.size() == operands.size()) return numbers_in(op.evaluate(fixed)[0])[0];
  if (fractions.size() < operands.size()) return {};

  std::optional<Fraction> result = apply_to_sizes(op, fractions);
  if (!result) return {};
  if (result->numerator.divisible_by(result->denominator)) {
    result = Fraction{floor_div(result->numerator, result->denominator)};
  }
  const bool is_usable = holds(function.dtype, result->numerator) &&
                         result->denominator <= 1 << 24 &&
                         result->numerator.text().size() <= kLongestFormula;
  return is_usable ? Number(*result) : Number();
}

std::optional<Fraction> KnownValues::apply_to_sizes(const Op& op,
                                                    const std::vector<Fraction>& operands) {
  const ops::Elementwise& function = *op.as<ops::Elementwise>();
  // The last two operands over one denominator.
  const Fraction& first = operands[operands.size() == 3 ? 1 : 0];
  const Fraction& second = operands.back();
  const std::int64_t common = std::lcm(first.denominator, second.denominator);
  const Dim x = first.numerator * (common / first.denominator);
  const Dim y = second.numerator * (common / second.denominator);
  const bool is_logical = function.dtype == DType::boolean;
  const auto if_so = [](bool known, const Dim& size) {
    return known ? std::optional(Fraction{size}) : std::nullopt;
  };

  switch (function.fn) {
    case Fn::neg: return Fraction{0 - x, common};
    case Fn::abs: return Fraction{bounds(x).min >= 0 ? x : at_least(x, 0 - x), common};
    case Fn::floor: return Fraction{floor_div(x, common)};
    case Fn::ceil: return Fraction{ceil_div(x, common)};
    case Fn::trunc: return Fraction{truncate(x, common)};
    case Fn::add: return Fraction{x + y, common};
    case Fn::sub: return Fraction{x - y, common};
    case Fn::min: return Fraction{min(x, y), common};
    case Fn::max: return Fraction{at_least(x, y), common};
    case Fn::less: return Fraction{exceeds(y, x)};
    case Fn::less_equal: return Fraction{1 - exceeds(x, y)};
    case Fn::equal: return Fraction{min(1 - exceeds(x, y), 1 - exceeds(y, x))};
    case Fn::select: return Fraction{y + operands[0].numerator * (x - y), common};
    case Fn::bit_not: return if_so(is_logical, 1 - x);
    case Fn::bit_and: return if_so(is_logical, min(x, y));
    case Fn::bit_or: return if_so(is_logical, at_least(x, y));
    case Fn::bit_xor: return if_so(is_logical, at_least(x, y) - min(x, y));
    case Fn::mul:
      return Fraction{first.numerator * second.numerator, first.denominator * second.denominator};
    case Fn::cast:
      if (is_logical) return Fraction{at_least(exceeds(x, 0), exceeds(0, x))};
      return is_float(function.dtype) ? first : Fraction{truncate(x, common)};
    case Fn::rem:
      if (bounds(y).min <= 0) return std::nullopt;
      return Fraction{x - truncate(x, y) * y, common};
    case Fn::div:
      if (bounds(y).min <= 0) return std::nullopt;
      if (!is_float(function.dtype)) return Fraction{truncate(x, y)};
      return y.is_static() ? Fraction{x, y.value()}
                           : if_so(floor_div(x, y) * y == x, floor_div(x, y));
    default: return std::nullopt;
  }
}

Dim KnownValues::truncate(const Dim& dividend, const Dim& divisor) {
  if (divisor == 1 || bounds(dividend).min >= 0) return floor_div(dividend, divisor);
  return floor_div(dividend + (divisor - 1) * exceeds(0, dividend), divisor);
}

Dim KnownValues::exceeds(const Dim& a, const Dim& b) {
  const Dim::Bounds excess = bounds(a - b);
  return excess.min > 0 ? 1 : excess.max <= 0 ? 0 : is_positive(a - b);
}

}  // namespace tensorkiln::frontends::onnx
