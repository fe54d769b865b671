#include "targets/cpu/activations.h"

#include <cmath>
#include <numbers>

namespace tensorkiln::cpu {
namespace {

/// An expression in one variable. The default is that variable.
struct Spelling {
  Spelling() = default;
  Spelling(double value) : number(static_cast<float>(value)) {}  // NOLINT: numbers read as such.
  Spelling(ops::Fn function, std::vector<Spelling> of) : fn(function), arguments(std::move(of)) {}

  std::optional<float> number;
  ops::Fn fn = ops::Fn::cast;
  std::vector<Spelling> arguments;  ///< If there are two, they commute.
};

Spelling operator+(const Spelling& a, const Spelling& b) { return {ops::Fn::add, {a, b}}; }
Spelling operator*(const Spelling& a, const Spelling& b) { return {ops::Fn::mul, {a, b}}; }

std::vector<std::pair<Activation, Spelling>> known_spellings() {
  using enum ops::Fn;
  const Spelling x;
  const Spelling cubic = (x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi);
  const Spelling ramp(min, {Spelling(max, {x + 3.0, 0.0}), 6.0});
  return {{Activation::sigmoid, {sigmoid, {x}}},
          {Activation::silu, x * Spelling(sigmoid, {x})},
          {Activation::gelu, x * 0.5 * (Spelling(erf, {x * (1 / std::numbers::sqrt2)}) + 1.0)},
          {Activation::tanh_gelu, x * 0.5 * (Spelling(tanh, {cubic}) + 1.0)},
          {Activation::hard_swish, x * (ramp * (1.0 / 6))}};
}

/// `variable` is the term that the variable stands for, once that is known.
bool spells(const Formula& formula, std::int64_t index, const Spelling& spelling,
            std::optional<std::int64_t>& variable) {
  const Term& term = formula.terms[index];
  if (term.dtype != DType::float32) return false;
  if (spelling.number) {
    return term.kind == Term::Kind::number && static_cast<float>(term.number) == *spelling.number;
  }
  if (spelling.arguments.empty()) return std::exchange(variable, index).value_or(index) == index;
  if (term.kind != Term::Kind::apply || term.fn != spelling.fn) return false;
  const std::size_t count = spelling.arguments.size();
  for (std::size_t turn = 0; turn < count; ++turn) {
    std::optional<std::int64_t> guess = variable;
    bool fits = true;
    for (std::size_t i = 0; fits && i < count; ++i) {
      fits = spells(formula, term.arguments[(i + turn) % count], spelling.arguments[i], guess);
    }
    if (!fits) continue;
    variable = guess;
    return true;
  }
  return false;
}

/// `select(x < 0, x * slope, x)` or `select(0 < x, x, x * slope)`.
std::optional<FoundActivation> find_leaky(const std::vector<Term>& terms, const Term& choice) {
  const auto applies = [](const Term& term, ops::Fn fn) {
    return term.kind == Term::Kind::apply && term.fn == fn;
  };
  if (!applies(choice, ops::Fn::select) || !applies(terms[choice.arguments[0]], ops::Fn::less)) {
    return std::nullopt;
  }
  const Ints& compared = terms[choice.arguments[0]].arguments;
  for (const int side : {0, 1}) {
    const std::int64_t x = compared[side];
    const Term& limit = terms[compared[1 - side]];
    const Term& scaled = terms[choice.arguments[1 + side]];
    if (limit.kind == Term::Kind::number && limit.number == 0 && choice.arguments[2 - side] == x &&
        applies(scaled, ops::Fn::mul) && contains(scaled.arguments, x)) {
      return {{Activation::leaky, x, scaled.arguments[scaled.arguments[0] == x ? 1 : 0]}};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<FoundActivation> find_activation(const Formula& formula, std::int64_t index) {
  static const auto kSpellings = known_spellings();
  for (const auto& [activation, spelling] : kSpellings) {
    std::optional<std::int64_t> variable;
    if (spells(formula, index, spelling, variable)) return {{activation, variable.value()}};
  }
  return find_leaky(formula.terms, formula.terms[index]);
}

}  // namespace tensorkiln::cpu
