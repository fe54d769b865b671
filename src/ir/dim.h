#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "support/algorithms.h"

namespace tensorkiln {

/// A size that is only known when the engine runs: from an input's shape, or from a barrier's
/// result.
struct Symbol {
  int id = 0;  ///< Its place in the graph's symbols, and so in Bindings.
  std::string name;
  std::int64_t min = 0;
  std::int64_t max = 0;
  std::int64_t opt = 0;  ///< The value that the engine is tuned for.
};

/// A value for each symbol, by id.
using Bindings = Ints;
/// In Bindings, for a size that a later part of the run will find.
constexpr std::int64_t kUnbound = -1;

/// An integer that may depend on symbols: a polynomial over symbols, quotients and minima.
///
/// It is kept in a normal form, so `==` proves that two sizes are equal for all bindings. `!=` only
/// says that this could not be proved.
class Dim {
 public:
  struct Bounds {
    std::int64_t min;
    std::int64_t max;
  };

  Dim(std::int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  explicit Dim(const Symbol& symbol);

  bool is_static() const { return terms_ == nullptr; }
  /// The value of a static size.
  std::int64_t value() const;
  std::int64_t at(const Bindings& bindings) const;
  /// Whether all its symbols have values.
  bool is_bound(const Bindings& bindings) const;
  /// The value at the shape that the engine is tuned for.
  std::int64_t opt() const;
  /// Limits that hold for all bindings. They need not be tight.
  Bounds bounds() const;
  bool divisible_by(std::int64_t divisor) const;
  /// The symbol, if this is `scale * symbol + offset`.
  const Symbol* linear_in(std::int64_t& scale, std::int64_t& offset) const;
  /// The ids of the symbols that it depends on, with repeats.
  Ints symbols() const;

  std::string text() const;
  /// A postfix program of (operation, operand) pairs, for the engine file.
  Ints encode() const;
  static Dim decode(const Ints& program, const std::vector<Symbol>& symbols);

  friend bool operator==(const Dim& a, const Dim& b);
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  /// Rounds down. The divisor must be positive.
  friend Dim floor_div(const Dim& a, const Dim& b);
  friend Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }
  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b) { return a + b - min(a, b); }

 private:
  struct Atom;
  struct Term;

  Dim(std::int64_t constant, std::vector<Term> terms);
  explicit Dim(Atom atom);
  const std::vector<Term>& terms() const;
  template <class SymbolValue>
  std::int64_t evaluate(const SymbolValue& value_of) const;

  std::int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

using Shape = std::vector<Dim>;

inline Shape to_shape(const Ints& sizes) { return {sizes.begin(), sizes.end()}; }
inline bool is_static(const Shape& shape) {
  return all_of(shape, [](const Dim& dim) { return dim.is_static(); });
}
inline Ints sizes_at(const Shape& shape, const Bindings& bindings) {
  return map(shape, [&](const Dim& dim) { return dim.at(bindings); });
}
inline Ints static_sizes(const Shape& shape) {
  return map(shape, [](const Dim& dim) { return dim.value(); });
}

}  // namespace tensorkiln

template <>
struct fmt::formatter<tensorkiln::Dim> : fmt::formatter<std::string_view> {
  auto format(const tensorkiln::Dim& dim, fmt::format_context& context) const {
    return fmt::formatter<std::string_view>::format(dim.text(), context);
  }
};
