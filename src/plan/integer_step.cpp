#include "plan/integer_step.h"

#include <cmath>
#include <limits>

#include "ops/conv.h"
#include "ops/movement.h"
#include "ops/pool.h"

namespace tensorkiln {
namespace {

using ops::Fn;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Interval {
  double low = -kInfinity;
  double high = kInfinity;
};

bool is_never_negative(const Plan& plan, const Operand& operand, const Step* reader);

/// What a term of one of the plan's steps can be, as far as clamps and moves tell.
Interval interval_of(const Plan& plan, const Step& step, std::int64_t index) {
  const auto stored = [&](const Operand& operand) {
    return is_never_negative(plan, operand, &step) ? Interval{0, 127} : Interval{};
  };
  const Term term = index < 0 ? Term{} : step.epilogue.terms[index];
  if (term.kind == Term::Kind::number) return {term.number, term.number};
  if (term.kind == Term::Kind::load) return stored(step.epilogue.operands[term.operand]);
  if (term.kind == Term::Kind::subject) {
    const auto* pad = step.as<ops::Pad>();
    const bool moves = step.as<ops::Pool>() != nullptr || (pad != nullptr && pad->fill >= 0);
    return moves ? stored(step.inputs[0]) : Interval{};
  }
  const auto argument = [&](int i) { return interval_of(plan, step, term.arguments[i]); };
  if (term.fn == Fn::round || term.fn == Fn::cast) {
    const Interval x = argument(0);
    return x.low >= 0 && x.high <= 127 ? Interval{0, 127} : Interval{};
  }
  if (term.fn != Fn::max && term.fn != Fn::min) return {};
  const Term& limit = step.epilogue.terms[term.arguments[1]];
  if (limit.kind != Term::Kind::number) return {};
  if (term.fn == Fn::max) return {limit.number, kInfinity};
  return {std::min(argument(0).low, limit.number), limit.number};
}

bool is_never_negative(const Plan& plan, const Operand& operand, const Step* reader) {
  if (operand.dtype != DType::int8 || operand.buffer == kWorkspace) return false;
  const Buffer::Kind kind = plan.buffers[operand.buffer].kind;
  if (kind == Buffer::Kind::input || kind == Buffer::Kind::constant) return false;
  return std::all_of(plan.steps.data(), reader, [&](const Step& step) {
    return step.output.buffer != operand.buffer ||
           interval_of(plan, step, std::ssize(step.epilogue.terms) - 1).low >= 0;
  });
}

/// A term as `clamp(subject * scale + bias + residual * residual_scale, low, high)`.
struct Affine {
  std::vector<double> scale;
  std::vector<double> bias;
  int residual = -1;  ///< Among the formula's operands.
  double residual_scale = 0;
  Interval clamp = {};
  bool is_rounded = false;
  double zero = 0;  ///< Added after the rounding.

  bool is_linear() const {
    return clamp.low == -kInfinity && clamp.high == kInfinity && !is_rounded;
  }
  bool is_constant() const { return is_linear() && residual < 0 && all_equal(scale, 0); }
  std::optional<double> number() const {
    const bool is_uniform = all_of(bias, [&](double x) { return x == bias[0]; });
    return is_constant() && is_uniform ? std::optional(bias[0]) : std::nullopt;
  }
};

std::optional<Affine> times(Affine x, const Affine& factor) {
  if (!x.is_linear() || !factor.is_constant() || (x.residual >= 0 && !factor.number())) return {};
  for (std::size_t k = 0; k < x.scale.size(); ++k) {
    x.scale[k] *= factor.bias[k];
    x.bias[k] *= factor.bias[k];
  }
  x.residual_scale *= factor.bias[0];
  return x;
}

std::optional<Affine> plus(Affine x, const Affine& y, double sign) {
  if (const std::optional<double> shift = y.number(); x.is_rounded && shift) {
    x.zero += sign * *shift;
    return *shift == std::round(*shift) ? std::optional(x) : std::nullopt;
  }
  if (!x.is_linear() || !y.is_linear() || (x.residual >= 0 && y.residual >= 0)) return std::nullopt;
  for (std::size_t k = 0; k < x.scale.size(); ++k) {
    x.scale[k] += sign * y.scale[k];
    x.bias[k] += sign * y.bias[k];
  }
  x.residual = std::max(x.residual, y.residual);
  x.residual_scale += sign * y.residual_scale;
  return x;
}

std::optional<Affine> apply(const Term& term, Affine x, const Affine& y) {
  const std::optional<double> limit = x.is_rounded ? std::nullopt : y.number();
  switch (term.fn) {
    case Fn::add: return plus(x, y, 1);
    case Fn::sub: return plus(x, y, -1);
    case Fn::mul: return times(x, y);
    case Fn::round: x.is_rounded = true; return x;
    case Fn::max:
      if (!limit) return std::nullopt;
      x.clamp = {std::max(x.clamp.low, *limit), std::max(x.clamp.high, *limit)};
      return x;
    case Fn::min:
      if (!limit) return std::nullopt;
      x.clamp = {std::min(x.clamp.low, *limit), std::min(x.clamp.high, *limit)};
      return x;
    case Fn::cast: {
      const bool fits =
          x.is_rounded && x.clamp.low + x.zero >= -128 && x.clamp.high + x.zero <= 127;
      const bool keeps = term.dtype == DType::float32 || (term.dtype == DType::int8 && fits);
      return keeps ? std::optional(x) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

std::optional<Affine> loaded(const Plan& plan, const Step& step, int index, int channel, Affine x) {
  Operand operand = step.epilogue.operands[index];
  const bool is_constant = plan.is_constant(operand);
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand.shape[axis] == 1 || (is_constant && axis == channel)) continue;
    if ((operand.strides[axis] == 0) != is_constant) return std::nullopt;
  }
  if (!is_constant) {
    x.residual = index;
    x.residual_scale = 1;
    return operand.dtype == DType::int8 ? std::optional(x) : std::nullopt;
  }
  operand.shape = {operand.shape[channel]};
  operand.strides = {operand.strides[channel]};
  const Tensor numbers = plan.constant(operand).dense(DType::float64);
  std::copy_n(numbers.as<double>(), x.bias.size(), x.bias.begin());
  return x;
}

}  // namespace

bool reads_integers(const Step& step) {
  return step.precision == DType::int8 && (step.is_product() || step.as<ops::Pool>() != nullptr);
}

bool is_never_negative(const Plan& plan, const Operand& operand) {
  return is_never_negative(plan, operand, plan.steps.data() + plan.steps.size());
}

std::optional<ScalingEpilogue> match_scaling_epilogue(const Plan& plan, const Step& step) {
  const int channel = step.as<ops::Conv>() != nullptr ? 1 : step.output.rank() - 1;
  const auto uniform = [&](double scale, double bias) {
    const auto count = static_cast<std::size_t>(step.output.shape[channel].value());
    return Affine{std::vector(count, scale), std::vector(count, bias)};
  };
  std::vector<Affine> values;
  for (const Term& term : step.epilogue.terms) {
    std::optional<Affine> value = uniform(term.kind == Term::Kind::subject ? 1 : 0, term.number);
    if (term.kind == Term::Kind::load) value = loaded(plan, step, term.operand, channel, *value);
    if (term.kind == Term::Kind::apply) {
      // Integers wrap around, and a sum of floats does not.
      if (term.dtype != DType::float32 && term.fn != Fn::cast) return std::nullopt;
      value = apply(term, values[term.arguments.front()], values[term.arguments.back()]);
    }
    if (!value) return std::nullopt;
    values.push_back(std::move(*value));
  }
  const Affine x = values.empty() ? uniform(1, 0) : values.back();
  const auto is_finite = [](double number) { return std::isfinite(number); };
  if (step.output.dtype != (x.is_rounded ? DType::int8 : DType::float32) ||
      !all_of(x.scale, is_finite) || !all_of(x.bias, is_finite) || !is_finite(x.residual_scale)) {
    return std::nullopt;
  }
  return ScalingEpilogue{
      {x.scale.begin(), x.scale.end()},
      {x.bias.begin(), x.bias.end()},
      x.residual < 0 ? std::nullopt : std::optional(step.epilogue.operands[x.residual]),
      static_cast<float>(x.residual_scale),
      static_cast<float>(x.clamp.low),
      static_cast<float>(x.clamp.high),
      static_cast<float>(x.zero)};
}

}  // namespace tensorkiln
