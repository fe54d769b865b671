#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace tensorkiln::frontends::onnx {

// `max` of Dims has loose bounds. These two have the ones that their names promise.

inline Dim at_least(const Dim& size, const Dim& least) { return 0 - min(0 - size, 0 - least); }
/// 1 if the size is above 0, and else 0.
inline Dim is_positive(const Dim& size) { return min(at_least(size, 0), 1); }

/// Finds what a value holds where only constants and sizes decide it. ONNX spells the arithmetic of
/// shapes in ordinary operators, and this turns it back into Dims.
class KnownValues {
 public:
  /// The most elements of a value that is followed element by element.
  static constexpr std::int64_t kMostElements = 64;

  explicit KnownValues(const Graph& graph) : graph_(graph) {}

  /// The elements, if they are the same in every run.
  std::optional<Tensor> data(Value x);
  /// In row-major order, each element that is a known whole number. Empty if there are too many.
  std::vector<std::optional<Dim>> integers(Value x);
  /// Tighter than `Dim::bounds`, where trying every value of a single symbol is cheap.
  Dim::Bounds bounds(const Dim& size);

  /// A multiple of sizes, over a positive number.
  struct Fraction {
    Dim numerator;
    std::int64_t denominator = 1;
  };
  using Number = std::variant<std::monostate, Fraction, double>;

 private:
  struct Entry {
    std::optional<Tensor> data = {};
    std::vector<Number> numbers = {};  ///< If it has no data, and some element is known.
  };

  const Entry& find(Value x);
  bool is_worth_following(Value x) const;
  Entry evaluate(const Node& node);
  std::vector<Number> numbers_of(Value x) const;
  std::vector<Number> follow(const Node& node);
  std::vector<Number> follow_movement(const Node& node) const;
  std::vector<Number> follow_elementwise(const Node& node);
  std::vector<Number> follow_reduction(const Node& node);
  Number apply(const Op& op, const std::vector<Number>& operands, const Types& types);
  std::optional<Fraction> apply_to_sizes(const Op& op, const std::vector<Fraction>& operands);
  Dim truncate(const Dim& dividend, const Dim& divisor);
  Dim exceeds(const Dim& a, const Dim& b);

  const Graph& graph_;
  std::unordered_map<int, Entry> entries_;
  std::unordered_map<std::string, Dim::Bounds> bounds_;
};

}  // namespace tensorkiln::frontends::onnx
