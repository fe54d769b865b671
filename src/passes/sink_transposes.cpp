#include "ops/matmul.h"
#include "ops/movement.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

/// Whether a matmul's kernel can compute the value, with a short epilogue, and store nothing else.
bool ends_a_matmul(const Rewriter& b, Value x, int steps_left = 4) {
  if (!b.is_used_once(x)) return false;
  if (b.made_by<ops::MatMul>(x) != nullptr) return true;
  const Node* node = b.made_by<ops::Elementwise>(x);
  return node != nullptr && steps_left > 0 && any_of(node->inputs, [&](Value operand) {
           return b.shape(operand) == b.shape(x) && ends_a_matmul(b, operand, steps_left - 1);
         });
}

}  // namespace

Graph sink_transposes(const Graph& graph) {
  return rewrite_computation(graph, [&](Rewriter& b, const Node& node) -> std::optional<Value> {
    if (!node.op.is<ops::Elementwise>()) return std::nullopt;
    const Shape& shape = graph.type(node.output()).shape;
    for (const Value x : node.inputs) {
      const Node* transpose = b.made_by<ops::Transpose>(x);
      if (transpose == nullptr || !b.is_used_once(x) || b.shape(x) != shape ||
          !ends_a_matmul(b, transpose->inputs[0])) {
        continue;
      }
      const Ints& axes = transpose->op.as<ops::Transpose>()->axes;
      const Values operands = map(node.inputs, [&](Value operand) {
        if (operand == x) return transpose->inputs[0];
        if (b.rank(operand) == 0) return operand;
        while (b.rank(operand) < b.rank(x)) operand = b.unsqueeze(operand, 0);
        return b.transpose(operand, inverse_permutation(axes));
      });
      return b.transpose(b.emit(node.op, operands), axes);
    }
    return std::nullopt;
  });
}

}  // namespace tensorkiln
