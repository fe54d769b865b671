#include "ops/matmul.h"
#include "ops/movement.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

/// A matmul by constant weights, and perhaps a bias, that has no other reader.
struct Linear {
  const Node* product;
  std::optional<Value> bias;
};

std::optional<Linear> find_linear(const Rewriter& builder, Value x) {
  std::optional<Value> bias;
  if (const Node* add = builder.made_by(x, ops::Fn::add);
      add != nullptr && builder.is_used_once(x)) {
    x = add->inputs[0];
    bias = add->inputs[1];
    if (!builder.graph().is_constant(*bias) || builder.rank(*bias) != 1 ||
        builder.shape(x) != builder.shape(add->output())) {
      return std::nullopt;
    }
  }
  const Node* product = builder.made_by<ops::MatMul>(x);
  const bool fits = product != nullptr && builder.is_used_once(x) &&
                    builder.rank(product->inputs[1]) == 2 &&
                    builder.graph().is_constant(product->inputs[1]);
  return fits ? std::optional(Linear{product, bias}) : std::nullopt;
}

/// Applies a view that only rearranges rows to a linear layer's input instead of its result.
std::optional<Value> hoist_above_linear(Rewriter& builder, const Node& view, const Shape& shape) {
  const std::optional<Linear> linear = find_linear(builder, view.inputs[0]);
  const auto* transpose = view.op.as<ops::Transpose>();
  if (!linear || shape.size() < 2 || shape.back() != builder.size(view.inputs[0], -1) ||
      (transpose != nullptr && transpose->axes.back() + 1 != std::ssize(shape))) {
    return std::nullopt;
  }
  Value x = linear->product->inputs[0];
  Shape rows = shape;
  rows.back() = builder.size(x, -1);
  x = transpose != nullptr ? builder.transpose(x, transpose->axes) : builder.reshape(x, rows);
  builder.provenance = linear->product->provenance;
  x = builder.emit(ops::MatMul{}, {x, linear->product->inputs[1]});
  return linear->bias ? builder.add(x, *linear->bias) : x;
}

/// A reshape that only splits the axes of a transposed reshape becomes part of that reshape.
std::optional<Value> hoist_above_transpose(Rewriter& builder, const Node& reshape,
                                           const Shape& shape) {
  const Node* transpose = builder.made_by<ops::Transpose>(reshape.inputs[0]);
  const Node* earlier =
      transpose != nullptr ? builder.made_by<ops::Reshape>(transpose->inputs[0]) : nullptr;
  if (earlier == nullptr) return std::nullopt;
  const Ints& axes = transpose->op.as<ops::Transpose>()->axes;

  std::vector<Ints> parts(axes.size());  // The new axes that each untransposed axis becomes.
  std::int64_t next = 0;
  for (const std::int64_t axis : axes) {
    Dim covered = 1;
    const Dim& size = builder.size(transpose->inputs[0], axis);
    while (next < std::ssize(shape) && (covered != size || shape[next] == 1)) {
      covered = covered * shape[next];
      parts[axis].push_back(next++);
    }
    if (covered != size) return std::nullopt;
  }
  Ints order;
  for (const Ints& part : parts) order.insert(order.end(), part.begin(), part.end());
  if (order.size() != shape.size()) return std::nullopt;
  return builder.transpose(builder.reshape(earlier->inputs[0], pick(shape, order)),
                           inverse_permutation(order));
}

}  // namespace

Graph hoist_views(const Graph& graph) {
  // Moving a view pays only where it stands between a layer and arithmetic that could be fused.
  std::vector<bool> feeds_arithmetic(graph.value_count());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const bool is_view = node->op.is<ops::Reshape>() || node->op.is<ops::Transpose>();
    if (!node->op.is<ops::Elementwise>() && !(is_view && feeds_arithmetic[node->output().id]))
      continue;
    for (const Value input : node->inputs) feeds_arithmetic[input.id] = true;
  }
  return rewrite_computation(
      graph, [&](Rewriter& builder, const Node& node) -> std::optional<Value> {
        const bool is_reshape = node.op.is<ops::Reshape>();
        if (!is_reshape && !node.op.is<ops::Transpose>()) return std::nullopt;
        const Shape& shape = graph.type(node.output()).shape;
        if (feeds_arithmetic[node.output().id]) {
          if (const auto hoisted = hoist_above_linear(builder, node, shape)) return hoisted;
        }
        return is_reshape ? hoist_above_transpose(builder, node, shape) : std::nullopt;
      });
}

}  // namespace tensorkiln
