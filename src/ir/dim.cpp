#include "ir/dim.h"

#include <algorithm>
#include <iomanip>
#include <limits>
#include <optional>
#include <sstream>

#include "support/check.h"

namespace tensorkiln {
namespace {

/// The numbers are part of the engine file's format.
enum Operation : std::int64_t {
  kNumber = 0,
  kSymbol = 1,
  kAdd = 2,
  kMultiply = 3,
  kQuotient = 4,
  kMinimum = 5,
};

/// A formula can double with each operator, and is evaluated by recursion.
constexpr std::size_t kMostTerms = 4096;
constexpr std::size_t kMostFactors = 256;
constexpr std::size_t kLongestAtom = 1 << 20;
constexpr int kDeepestAtom = 256;

void expect_simple(bool condition) {
  TK_REQUIRE(UnsupportedError, condition,
             "the formula of a size grows beyond the limit; give the inputs fixed sizes");
}

/// Text identifies an atom, so a name must not read as a formula.
std::string symbol_text(const std::string& name) {
  const bool is_plain = name.find_first_of("()*,\"") == std::string::npos &&
                        name.find_first_not_of("-0123456789") == 0 &&
                        name.find(" + ") == std::string::npos &&
                        name.find(" - ") == std::string::npos;
  if (is_plain) return name;
  std::ostringstream text;
  text << std::quoted(name);
  return text.str();
}

std::int64_t add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  TK_REQUIRE(InputError, !__builtin_add_overflow(a, b, &sum), "a size overflows 64 bits");
  return sum;
}

std::int64_t multiply(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  TK_REQUIRE(InputError, !__builtin_mul_overflow(a, b, &result), "a size overflows 64 bits");
  return result;
}

template <class Combine>
Dim::Bounds corners(Dim::Bounds a, Dim::Bounds b, Combine combine) {
  const auto [low, high] = std::minmax(
      {combine(a.min, b.min), combine(a.min, b.max), combine(a.max, b.min), combine(a.max, b.max)});
  return {low, high};
}

}  // namespace

/// What the polynomial treats as a variable.
struct Dim::Atom {
  Operation kind;
  Symbol symbol;
  Dim a, b;
  Bounds bounds;
  std::string text;  ///< Identifies the atom, and orders it among others.
  int depth = 0;

  static std::shared_ptr<const Atom> share(Atom atom);
};

struct Dim::Term {
  using Factors = std::vector<std::shared_ptr<const Atom>>;

  std::int64_t coefficient;
  Factors factors;  ///< Sorted.

  static bool before(const Factors::value_type& a, const Factors::value_type& b) {
    return a->text < b->text;
  }
  bool precedes(const Term& other) const {
    return std::lexicographical_compare(factors.begin(), factors.end(), other.factors.begin(),
                                        other.factors.end(), before);
  }
  bool is_like(const Term& other) const { return !precedes(other) && !other.precedes(*this); }

  /// This term over `divisor`, if that leaves no remainder.
  std::optional<Term> over(const Term& divisor) const {
    if (coefficient == std::numeric_limits<std::int64_t>::min()) return std::nullopt;
    Term quotient{coefficient / divisor.coefficient, {}};
    std::set_difference(factors.begin(), factors.end(), divisor.factors.begin(),
                        divisor.factors.end(), std::back_inserter(quotient.factors), before);
    const bool exact = coefficient % divisor.coefficient == 0 &&
                       quotient.factors.size() + divisor.factors.size() == factors.size();
    return exact ? std::optional(quotient) : std::nullopt;
  }
};

std::shared_ptr<const Dim::Atom> Dim::Atom::share(Atom atom) {
  for (const Dim* operand : {&atom.a, &atom.b}) {
    for (const Term& term : operand->terms()) {
      for (const auto& inner : term.factors) atom.depth = std::max(atom.depth, inner->depth + 1);
    }
  }
  expect_simple(atom.depth <= kDeepestAtom && atom.text.size() <= kLongestAtom);
  return std::make_shared<const Atom>(std::move(atom));
}

Dim::Dim(std::int64_t constant, std::vector<Term> terms) : constant_(constant) {
  expect_simple(terms.size() <= kMostTerms);
  std::sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) { return a.precedes(b); });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant_ = add(constant_, term.coefficient);
    } else if (!merged.empty() && merged.back().is_like(term)) {
      merged.back().coefficient = add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (!merged.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
}

Dim::Dim(Atom atom)
    : Dim(atom.bounds.min == atom.bounds.max ? Dim(atom.bounds.min)
                                             : Dim(0, {Term{1, {Atom::share(std::move(atom))}}})) {}

Dim::Dim(const Symbol& symbol)
    : Dim(Atom{kSymbol, symbol, 0, 0, {symbol.min, symbol.max}, symbol_text(symbol.name)}) {}

const std::vector<Dim::Term>& Dim::terms() const {
  static const std::vector<Term> kNone;
  return terms_ ? *terms_ : kNone;
}

std::int64_t Dim::value() const {
  TK_REQUIRE(UnsupportedError, is_static(), "the size {} varies, but must be fixed here", text());
  return constant_;
}

template <class SymbolValue>
std::int64_t Dim::evaluate(const SymbolValue& value_of) const {
  const auto atom_value = [&](const Atom& atom) {
    if (atom.kind == kSymbol) return value_of(atom.symbol);
    const std::int64_t a = atom.a.evaluate(value_of);
    const std::int64_t b = atom.b.evaluate(value_of);
    return atom.kind == kMinimum ? std::min(a, b) : floor_div(a, std::max<std::int64_t>(b, 1));
  };
  std::int64_t sum = constant_;
  for (const Term& term : terms()) {
    std::int64_t value = term.coefficient;
    for (const auto& atom : term.factors) value = multiply(value, atom_value(*atom));
    sum = add(sum, value);
  }
  return sum;
}

std::int64_t Dim::at(const Bindings& bindings) const {
  if (is_static()) return constant_;
  return evaluate([&](const Symbol& symbol) { return bindings.at(symbol.id); });
}

bool Dim::is_bound(const Bindings& bindings) const {
  return is_static() || !contains(pick(bindings, symbols()), kUnbound);
}

std::int64_t Dim::opt() const {
  return evaluate([](const Symbol& symbol) { return symbol.opt; });
}

Dim::Bounds Dim::bounds() const {
  Bounds sum{constant_, constant_};
  for (const Term& term : terms()) {
    Bounds range{term.coefficient, term.coefficient};
    for (const auto& atom : term.factors) range = corners(range, atom->bounds, multiply);
    sum = {add(sum.min, range.min), add(sum.max, range.max)};
  }
  return sum;
}

bool Dim::divisible_by(std::int64_t divisor) const {
  return constant_ % divisor == 0 &&
         all_of(terms(), [&](const Term& term) { return term.coefficient % divisor == 0; });
}

const Symbol* Dim::linear_in(std::int64_t& scale, std::int64_t& offset) const {
  if (terms().size() != 1 || terms()[0].factors.size() != 1) return nullptr;
  const Atom& atom = *terms()[0].factors[0];
  scale = terms()[0].coefficient;
  offset = constant_;
  return atom.kind == kSymbol ? &atom.symbol : nullptr;
}

Ints Dim::symbols() const {
  Ints ids;
  for (const Term& term : terms()) {
    for (const auto& atom : term.factors) {
      if (atom->kind == kSymbol) ids.push_back(atom->symbol.id);
      for (const Dim* operand : {&atom->a, &atom->b}) {
        const Ints inner = operand->symbols();
        ids.insert(ids.end(), inner.begin(), inner.end());
      }
    }
  }
  return ids;
}

bool operator==(const Dim& a, const Dim& b) {
  return a.constant_ == b.constant_ &&
         std::equal(a.terms().begin(), a.terms().end(), b.terms().begin(), b.terms().end(),
                    [](const auto& x, const auto& y) {
                      return x.coefficient == y.coefficient && x.is_like(y);
                    });
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return add(a.constant_, b.constant_);
  std::vector<Dim::Term> terms = a.terms();
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return {add(a.constant_, b.constant_), std::move(terms)};
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return multiply(a.constant_, b.constant_);
  const auto all_terms = [](const Dim& dim) {
    std::vector<Dim::Term> terms = dim.terms();
    terms.push_back({dim.constant_, {}});
    return terms;
  };
  std::vector<Dim::Term> terms;
  for (const Dim::Term& x : all_terms(a)) {
    for (const Dim::Term& y : all_terms(b)) {
      expect_simple(terms.size() < kMostTerms &&
                    x.factors.size() + y.factors.size() <= kMostFactors);
      terms.push_back({multiply(x.coefficient, y.coefficient), {}});
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(terms.back().factors), Dim::Term::before);
    }
  }
  return {0, std::move(terms)};
}

Dim floor_div(const Dim& a, const Dim& b) {
  TK_REQUIRE(InputError, b.bounds().max > 0, "a size is divided by {}", b);
  const auto quotient = [](const Dim& x, const Dim& y) {
    const Dim::Bounds bounds = corners(x.bounds(), y.bounds(), [](auto p, auto q) {
      return floor_div(p, std::max<std::int64_t>(q, 1));
    });
    return Dim(Dim::Atom{kQuotient, {}, x, y, bounds, fmt::format("div({}, {})", x, y)});
  };

  if (!b.is_static()) {
    if (a == b) return 1;
    if (a.constant_ != 0 || b.constant_ != 0 || b.terms().size() != 1) return quotient(a, b);
    std::vector<Dim::Term> terms;
    for (const Dim::Term& term : a.terms()) {
      const auto divided = term.over(b.terms()[0]);
      if (!divided) return quotient(a, b);
      terms.push_back(*divided);
    }
    return {0, std::move(terms)};
  }

  // Take out the multiples of the divisor, which leaves coefficients from 0 up to it.
  const std::int64_t divisor = b.constant_;
  std::vector<Dim::Term> terms = a.terms();
  for (Dim::Term& term : terms) term.coefficient = floor_div(term.coefficient, divisor);
  const Dim whole(floor_div(a.constant_, divisor), std::move(terms));
  const Dim rest = a - whole * divisor;
  if (rest.is_static()) return whole;

  terms = rest.terms();
  std::int64_t common = divisor;
  for (const Dim::Term& term : terms) common = std::gcd(common, term.coefficient);
  for (Dim::Term& term : terms) term.coefficient /= common;
  const Dim reduced(rest.constant_ / common, terms);

  // (x // p + c) // q is (x + c * p) // (p * q), so strides in any grouping give one form.
  if (terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1) {
    const Dim::Atom& inner = *terms[0].factors[0];
    if (inner.kind == kQuotient && inner.b.is_static()) {
      return whole + floor_div(inner.a + inner.b * reduced.constant_, inner.b * (divisor / common));
    }
  }
  return whole + quotient(reduced, divisor / common);
}

Dim min(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return std::min(a.constant_, b.constant_);
  const Dim::Bounds x = a.bounds();
  const Dim::Bounds y = b.bounds();
  if (x.max <= y.min) return a;
  if (y.max <= x.min) return b;
  const Dim::Bounds difference = (a - b).bounds();
  if (difference.max <= 0) return a;
  if (difference.min >= 0) return b;
  if (b.text() < a.text()) return min(b, a);
  const Dim::Bounds bounds{std::min(x.min, y.min), std::min(x.max, y.max)};
  return Dim(Dim::Atom{kMinimum, {}, a, b, bounds, fmt::format("min({}, {})", a, b)});
}

std::string Dim::text() const {
  std::string result;
  const auto append = [&](std::int64_t coefficient, std::vector<std::string> factors) {
    if (!result.empty()) result += coefficient < 0 ? " - " : " + ";
    if (result.empty() && coefficient < 0) result += '-';
    if (factors.empty() || (coefficient != 1 && coefficient != -1)) {
      factors.insert(factors.begin(), std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0));
    }
    result += fmt::format("{}", fmt::join(factors, "*"));
  };
  for (const Term& term : terms()) {
    append(term.coefficient, map(term.factors, [](const auto& atom) { return atom->text; }));
  }
  if (constant_ != 0 || is_static()) append(constant_, {});
  return result;
}

Ints Dim::encode() const {
  Ints program{kNumber, constant_};
  const auto append = [&](const Ints& more) {
    program.insert(program.end(), more.begin(), more.end());
  };
  for (const Term& term : terms()) {
    append({kNumber, term.coefficient});
    for (const auto& atom : term.factors) {
      if (atom->kind != kSymbol) {
        append(atom->a.encode());
        append(atom->b.encode());
      }
      append({atom->kind, atom->symbol.id, kMultiply, 0});
    }
    append({kAdd, 0});
  }
  return program;
}

Dim Dim::decode(const Ints& program, const std::vector<Symbol>& symbols) {
  std::vector<Dim> stack;
  for (std::size_t i = 0; i + 1 < program.size(); i += 2) {
    const std::int64_t operation = program[i];
    const std::int64_t operand = program[i + 1];
    if (operation == kNumber) {
      stack.emplace_back(operand);
    } else if (operation == kSymbol) {
      TK_REQUIRE(FormatError, operand >= 0 && operand < std::ssize(symbols), "unknown symbol");
      stack.emplace_back(symbols[operand]);
    } else {
      TK_REQUIRE(FormatError, stack.size() >= 2, "malformed size expression");
      const Dim b = stack.back();
      stack.pop_back();
      Dim& a = stack.back();
      switch (operation) {
        case kAdd: a = a + b; break;
        case kMultiply: a = a * b; break;
        case kQuotient: a = floor_div(a, b); break;
        case kMinimum: a = min(a, b); break;
        default: fail<FormatError>("unknown operation {} in a size expression", operation);
      }
    }
  }
  TK_REQUIRE(FormatError, stack.size() == 1, "malformed size expression");
  return stack.front();
}

}  // namespace tensorkiln
