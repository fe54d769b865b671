#include <map>

#include "ops/composite.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantize.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

/// Of a value; nothing means all of it.
using Part = std::optional<ops::Slice>;

/// Whether each position along the axis is computed from that position of the operands alone.
bool is_independent_along(const Graph& graph, const Node& node, std::int64_t axis) {
  if (const auto* normalize = node.op.as<ops::Normalize>()) return !contains(normalize->axes, axis);
  if (const auto* reduce = node.op.as<ops::Reduce>()) return !contains(reduce->axes, axis);
  if (!node.op.is<ops::MatMul>()) return node.op.is<ops::Elementwise>();
  // A product is one of integers only while it reads its quantized operand directly.
  const Node* left = graph.producer(node.inputs[0]);
  return axis + 1 < graph.type(node.output()).rank() && graph.type(node.inputs[1]).rank() == 2 &&
         (left == nullptr || !left->op.is<ops::Dequantize>());
}

/// What such a node reads of an operand for a part of its result.
Part part_of_operand(const Graph& graph, const Node& node, std::size_t operand, ops::Slice part) {
  if (node.op.is<ops::MatMul>() && operand == 1) return std::nullopt;
  const Type& own = graph.type(node.inputs[operand]);
  part.axis -= graph.type(node.output()).rank() - own.rank();
  return part.axis < 0 || own.shape[part.axis] == 1 ? Part() : part;
}

bool is_same(const Part& a, const Part& b) {
  return a && b && a->axis == b->axis && a->start == b->start && a->count == b->count &&
         a->step == b->step;
}

/// The values of which all readers want one small part, and whose nodes can compute it alone.
std::map<Value, ops::Slice> find_parts(const Graph& graph) {
  std::map<Value, Part> wanted;
  const auto want = [&](Value value, const Part& part) {
    const auto [entry, is_first] = wanted.try_emplace(value, part);
    if (!is_first && !is_same(entry->second, part)) entry->second.reset();
  };
  for (const Port& output : graph.outputs) want(output.value, {});

  std::map<Value, ops::Slice> parts;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (node->op.is_barrier() || graph.is_constant(*node)) {
      for (const Value input : node->inputs) want(input, {});
    } else if (const auto* slice = node->op.as<ops::Slice>()) {
      const Dim& size = graph.type(node->inputs[0]).shape[slice->axis];
      want(node->inputs[0], 2 * slice->count.opt() <= size.opt() ? *slice : Part());
    } else {
      const Part part = wanted[node->output()];
      const bool can_narrow = part && is_independent_along(graph, *node, part->axis);
      if (can_narrow) parts.emplace(node->output(), *part);
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        want(node->inputs[i], can_narrow ? part_of_operand(graph, *node, i, *part) : Part());
      }
    }
  }
  return parts;
}

}  // namespace

Graph hoist_slices(const Graph& graph) {
  const std::map<Value, ops::Slice> parts = find_parts(graph);
  std::map<Value, Value> narrowed;  // From the old graph's values, which lose their labels.
  const auto is_narrowed = [&](Value old) { return narrowed.contains(old); };
  return rewrite_computation(graph, [&](Rewriter& b, const Node& node) -> std::optional<Value> {
    const Node& old = *graph.producer(node.output());
    if (node.op.is<ops::Slice>() && is_narrowed(old.inputs[0])) return narrowed.at(old.inputs[0]);
    const auto part = parts.find(node.output());
    // Only products gain. What comes before the first is better fused into the kernel before it.
    if (part == parts.end() || !(node.op.is<ops::MatMul>() || any_of(old.inputs, is_narrowed))) {
      return std::nullopt;
    }
    Values operands = node.inputs;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (is_narrowed(old.inputs[i])) {
        operands[i] = narrowed.at(old.inputs[i]);
      } else if (const Part own = part_of_operand(graph, old, i, part->second)) {
        operands[i] = b.emit(*own, {operands[i]});
      }
    }
    narrowed.emplace(node.output(), b.emit(node.op, operands));
    return kDropped;
  });
}

}  // namespace tensorkiln
