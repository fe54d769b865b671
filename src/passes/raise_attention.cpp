#include <cmath>
#include <limits>
#include <map>

#include "ops/composite.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

using ops::Fn;

constexpr double kNever = -std::numeric_limits<double>::infinity();

/// The input of a softmax along the last axis.
struct Softmax {
  Value scores;
  bool zeroes_nan;  ///< As exporters do for a query whose keys are all masked.
};

/// Nothing else may read the probabilities, or they would be computed twice.
std::optional<Softmax> find_softmax(const Rewriter& b, const std::map<Value, int>& uses, Value x) {
  if (!b.is_used_once(x)) return std::nullopt;
  const Node* guard = b.made_by(x, Fn::select);
  if (guard != nullptr) {
    const Node* negation = b.made_by(guard->inputs[0], Fn::bit_not);
    const Node* test = negation != nullptr ? b.made_by(negation->inputs[0], Fn::equal) : nullptr;
    if (test == nullptr || test->inputs != Values(2, guard->inputs[2]) ||
        b.graph().literal(guard->inputs[1]) != 0.0 || b.type(guard->inputs[2]) != b.type(x)) {
      return std::nullopt;
    }
    x = guard->inputs[2];
    if (!uses.contains(x) || uses.at(x) != 3) return std::nullopt;
  }
  const Node* node = b.made_by<ops::Normalize>(x);
  const auto* op = node != nullptr ? node->op.as<ops::Normalize>() : nullptr;
  if (op == nullptr || op->kind != ops::Normalization::softmax || op->axes != Ints{b.rank(x) - 1}) {
    return std::nullopt;
  }
  return Softmax{node->inputs[0], guard != nullptr};
}

Value without_scale(const Rewriter& b, Value x, double& scale) {
  const std::optional<WithNumber> scaled = find_scaling(b.graph(), x);
  if (!scaled || !(scaled->number > 0) || std::isinf(scaled->number)) return x;
  scale *= scaled->number;
  return without_scale(b, scaled->x, scale);
}

struct Scores {
  const Node* product;
  double scale = 1;
  std::optional<Value> mask = {};
  bool mask_hides = false;  ///< Whether a boolean mask is true for the keys that do not count.
};

std::optional<Scores> find_unmasked(const Rewriter& b, Value x, const Type& type) {
  double scale = 1;
  const Value bare = without_scale(b, x, scale);
  const Node* product = b.made_by<ops::MatMul>(bare);
  if (product == nullptr || !b.is_used_once(x) || !b.is_used_once(bare) || b.type(x) != type ||
      b.rank(product->inputs[1]) != type.rank()) {
    return std::nullopt;
  }
  return Scores{product, scale};
}

std::optional<Scores> find_scores(const Rewriter& b, Value x) {
  if (!b.is_used_once(x)) return std::nullopt;
  const Node* add = b.made_by(x, Fn::add);
  const Node* select = b.made_by(x, Fn::select);
  for (int i = 0; i < 2 && (add != nullptr || select != nullptr); ++i) {
    if (select != nullptr && b.graph().literal(select->inputs[2 - i]) != kNever) continue;
    const auto found =
        find_unmasked(b, add != nullptr ? add->inputs[i] : select->inputs[1 + i], b.type(x));
    if (!found) continue;
    if (add != nullptr) return Scores{found->product, found->scale, add->inputs[1 - i]};
    return Scores{found->product, found->scale, select->inputs[0], i == 1};
  }
  return find_unmasked(b, x, b.type(x));
}

/// A mask that gives the composite the same result as the model, also where it hides every key.
Value equivalent_mask(Rewriter& b, const Scores& scores, bool zeroes_nan) {
  Value mask = scores.mask.value();
  if (scores.mask_hides) mask = b.apply(Fn::bit_not, {mask});
  if (const Node* choice = b.made_by(mask, Fn::select); choice && is_float(b.dtype(mask))) {
    const std::optional<double> kept = b.graph().literal(choice->inputs[1]);
    const std::optional<double> hidden = b.graph().literal(choice->inputs[2]);
    if (kept && hidden && std::isfinite(*kept) && std::isfinite(*hidden)) return mask;
    if (kept == 0.0 && hidden == kNever) mask = choice->inputs[0];
  }
  if (zeroes_nan) return mask;
  // A plain softmax gives such a query NaN, and so does the composite if its mask has one.
  b.provenance.precision = DType::float32;
  if (b.dtype(mask) == DType::boolean) mask = b.select(mask, b.scalar(0, DType::float32), kNever);
  const Value highest = b.rank(mask) == 0 ? mask : b.reduce(ops::Reduction::max, mask, {-1});
  return b.select(b.equal(highest, kNever), std::numeric_limits<double>::quiet_NaN(), mask);
}

/// Undoes a transposition of the last two axes, which an exporter may have put between reshapes.
Value untransposed(Rewriter& b, Value x) {
  const Node* reshape = b.made_by<ops::Reshape>(x);
  const Node* transpose = reshape ? b.made_by<ops::Transpose>(reshape->inputs[0]) : nullptr;
  if (transpose == nullptr || b.rank(transpose->output()) < 2 ||
      b.size(transpose->output(), -1) != b.size(x, -1) ||
      b.size(transpose->output(), -2) != b.size(x, -2)) {
    return b.swap_axes(x, -2, -1);
  }
  Ints axes = transpose->op.as<ops::Transpose>()->axes;
  Shape shape = b.shape(x);
  std::swap(axes.end()[-2], axes.back());
  std::swap(shape.end()[-2], shape.back());
  return b.reshape(b.transpose(transpose->inputs[0], axes), shape);
}

/// Makes two axes of all before the last two.
Value as_heads(Builder& b, Value x) {
  Shape shape = b.shape(x);
  if (shape.size() < 3) shape.insert(shape.begin(), 1);
  const Dim batch = product(Shape(shape.begin(), shape.end() - 3));
  return b.reshape(x, {batch, shape.end()[-3], shape.end()[-2], shape.back()});
}

std::optional<Value> raise(Rewriter& b, const std::map<Value, int>& uses, const Node& node,
                           const Shape& shape) {
  const Value weights = node.inputs[0];
  const Value values = node.inputs[1];
  const std::optional<Softmax> softmax = find_softmax(b, uses, weights);
  const std::optional<Scores> scores = softmax ? find_scores(b, softmax->scores) : std::nullopt;
  if (!scores || b.dtype(values) != DType::float32 || b.rank(values) != b.rank(weights) ||
      b.size(weights, -1).bounds().min < 1) {
    return std::nullopt;
  }
  double scale = scores->scale;
  const Value queries = without_scale(b, scores->product->inputs[0], scale);
  const Value keys = untransposed(b, without_scale(b, scores->product->inputs[1], scale));
  Values inputs{queries, keys, values};
  if (scores->mask) {
    inputs.push_back(
        b.broadcast(equivalent_mask(b, *scores, softmax->zeroes_nan), b.shape(weights)));
    b.provenance = node.provenance;
  }
  inputs = map(inputs, [&](Value input) { return as_heads(b, input); });
  return b.reshape(b.emit(ops::Attention{scale}, inputs), shape);
}

}  // namespace

Graph raise_attention(const Graph& graph) {
  const std::vector<int> old_uses = graph.use_counts();
  std::map<Value, int> uses;  // Of the norms in the new graph.
  return rewrite_computation(graph, [&](Rewriter& b, const Node& node) -> std::optional<Value> {
    if (node.op.is<ops::MatMul>()) return raise(b, uses, node, graph.type(node.output()).shape);
    if (!node.op.is<ops::Normalize>()) return std::nullopt;
    const Value kept = b.emit(node.op, node.inputs);
    uses[kept] = old_uses[node.output().id];
    return kept;
  });
}

}  // namespace tensorkiln
