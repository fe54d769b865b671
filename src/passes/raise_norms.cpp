#include "ops/composite.h"
#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

using ops::Fn;
using ops::Normalization;
using ops::Reduction;

/// Of a value along some axes.
struct Statistic {
  Value x;
  Ints axes;
};
using MaybeStatistic = std::optional<Statistic>;

MaybeStatistic find_reduction(const Rewriter& b, Value value, Reduction kind) {
  const Node* node = b.made_by<ops::Reduce>(value);
  if (node == nullptr || node->op.as<ops::Reduce>()->kind != kind) return std::nullopt;
  return Statistic{node->inputs[0], node->op.as<ops::Reduce>()->axes};
}

/// Reads `x - reduce(x)`.
MaybeStatistic find_shift(const Rewriter& b, Value value, Reduction kind) {
  const Node* sub = b.made_by(value, Fn::sub);
  const MaybeStatistic found =
      sub != nullptr ? find_reduction(b, sub->inputs[1], kind) : std::nullopt;
  return found && found->x == sub->inputs[0] ? found : std::nullopt;
}

std::optional<Value> raise_standard(Rewriter& b, Value centred, Value deviation) {
  const MaybeStatistic mean = find_shift(b, centred, Reduction::mean);
  const Node* root = b.made_by(deviation, Fn::sqrt);
  if (!mean || root == nullptr) return std::nullopt;
  const WithNumber padded =
      find_offset(b.graph(), root->inputs[0]).value_or(WithNumber{root->inputs[0], 0});
  const MaybeStatistic variance = find_reduction(b, padded.x, Reduction::mean);
  const Node* square = variance ? b.made_by(variance->x, Fn::mul) : nullptr;
  if (square == nullptr || square->inputs != Values(2, centred) || variance->axes != mean->axes) {
    return std::nullopt;
  }
  return b.emit(ops::Normalize{Normalization::standard, mean->axes, padded.number}, {mean->x});
}

/// Without the shift a softmax overflows where the composite does not, so that is left alone.
std::optional<Value> raise_softmax(Rewriter& b, Normalization kind, Value numerator, Value total) {
  const MaybeStatistic sum = find_reduction(b, total, Reduction::sum);
  const Node* powers = sum ? b.made_by(sum->x, Fn::exp) : nullptr;
  if (powers == nullptr) return std::nullopt;
  const MaybeStatistic highest = find_shift(b, powers->inputs[0], Reduction::max);
  const Value expected = kind == Normalization::softmax ? sum->x : powers->inputs[0];
  if (!highest || highest->axes != sum->axes || numerator != expected) return std::nullopt;
  return b.emit(ops::Normalize{kind, sum->axes}, {highest->x});
}

std::optional<Value> raise_quotient(Rewriter& b, Value numerator, Value denominator) {
  if (const auto standard = raise_standard(b, numerator, denominator)) return standard;
  return raise_softmax(b, Normalization::softmax, numerator, denominator);
}

}  // namespace

Graph raise_norms(const Graph& graph) {
  return rewrite_computation(graph, [](Rewriter& b, const Node& node) -> std::optional<Value> {
    const Values& x = node.inputs;
    if (is_function(node.op, Fn::div)) return raise_quotient(b, x[0], x[1]);
    if (is_function(node.op, Fn::sub)) {
      const Node* log = b.made_by(x[1], Fn::log);
      if (log != nullptr) return raise_softmax(b, Normalization::log_softmax, x[0], log->inputs[0]);
    }
    for (int i = 0; i < 2 && is_function(node.op, Fn::mul); ++i) {
      const Node* inverse = b.made_by(x[i], Fn::div);
      if (inverse != nullptr && b.graph().literal(inverse->inputs[0]) == 1.0 &&
          b.type(x[i]) == b.type(inverse->inputs[1])) {
        return raise_quotient(b, x[1 - i], inverse->inputs[1]);
      }
    }
    return std::nullopt;
  });
}

}  // namespace tensorkiln
