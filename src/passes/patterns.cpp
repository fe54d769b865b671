#include "passes/patterns.h"

#include <cmath>
#include <numbers>

namespace tensorkiln {
namespace {

using ops::Fn;

/// As far as float32 tells them apart.
bool is_about(double number, double exact) { return std::abs(number - exact) <= 2e-7 * exact; }

std::optional<WithNumber> find_number(const Graph& graph, const Node* node, bool commutes) {
  for (int i = 0; node != nullptr && i <= (commutes ? 1 : 0); ++i) {
    const Value x = node->inputs[i];
    const std::optional<double> number = graph.literal(node->inputs[1 - i]);
    if (number && graph.type(x) == graph.type(node->output())) return WithNumber{x, *number};
  }
  return std::nullopt;
}

/// A few values and literals multiplied together.
struct Product {
  double coefficient = 1;
  Values factors = {};

  void include(const Graph& graph, Value value, Value whole, int depth) {
    const Node* mul = value != whole && depth > 0 ? applying(graph, value, Fn::mul) : nullptr;
    const std::optional<double> number = graph.literal(value);
    if (number && graph.type(value).elements() == 1) {
      coefficient *= *number;
    } else if (mul != nullptr) {
      for (const Value input : mul->inputs) include(graph, input, whole, depth - 1);
    } else {
      factors.push_back(value);
    }
  }
};

/// `whole` is not taken apart, though it may be a product itself.
Product product_of(const Graph& graph, const Values& values, Value whole) {
  Product result;
  for (const Value value : values) result.include(graph, value, whole, 3);
  return result;
}

/// Reads `1 + erf(...)` or `1 + tanh(...)`.
std::optional<Gelu> find_gate(const Graph& graph, Value value) {
  const std::optional<WithNumber> sum = find_offset(graph, value);
  if (!sum || sum->number != 1) return std::nullopt;
  if (const Node* erf = applying(graph, sum->x, Fn::erf)) {
    const std::optional<WithNumber> scaled = find_scaling(graph, erf->inputs[0]);
    if (!scaled || !is_about(scaled->number, 1 / std::numbers::sqrt2)) return std::nullopt;
    return Gelu{scaled->x, false};
  }
  const Node* tanh = applying(graph, sum->x, Fn::tanh);
  const auto scaled = tanh != nullptr ? find_scaling(graph, tanh->inputs[0]) : std::nullopt;
  if (!scaled || !is_about(scaled->number, std::sqrt(2 / std::numbers::pi))) return std::nullopt;
  const Node* cubic = applying(graph, scaled->x, Fn::add);
  for (int i = 0; cubic != nullptr && i < 2; ++i) {
    const Value x = cubic->inputs[i];
    const Product term = product_of(graph, {cubic->inputs[1 - i]}, x);
    if (term.factors == Values(3, x) && is_about(term.coefficient, 0.044715)) return Gelu{x, true};
  }
  return std::nullopt;
}

}  // namespace

const Node* applying(const Graph& graph, Value x, Fn fn) {
  const Node* node = graph.producer(x);
  return node != nullptr && !graph.is_constant(x) && is_function(node->op, fn) ? node : nullptr;
}

std::optional<WithNumber> find_scaling(const Graph& graph, Value value) {
  if (const auto divided = find_number(graph, applying(graph, value, Fn::div), false)) {
    return WithNumber{divided->x, 1 / divided->number};
  }
  return find_number(graph, applying(graph, value, Fn::mul), true);
}

std::optional<WithNumber> find_offset(const Graph& graph, Value value) {
  return find_number(graph, applying(graph, value, Fn::add), true);
}

std::optional<Gelu> find_gelu(const Graph& graph, const Node& last) {
  if (!is_function(last.op, Fn::mul)) return std::nullopt;
  for (const Value gate : product_of(graph, last.inputs, Value{}).factors) {
    const std::optional<Gelu> gelu = find_gate(graph, gate);
    if (!gelu) continue;
    const Type& type = graph.type(gelu->input);
    const Product all = product_of(graph, last.inputs, gelu->input);
    const bool keeps_rank =
        all_of(last.inputs, [&](Value x) { return graph.type(x).rank() <= type.rank(); });
    if (type.dtype == DType::float32 && keeps_rank && all.coefficient == 0.5 &&
        (all.factors == Values{gelu->input, gate} || all.factors == Values{gate, gelu->input})) {
      return gelu;
    }
  }
  return std::nullopt;
}

}  // namespace tensorkiln
