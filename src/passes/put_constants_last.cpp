#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {

Graph put_constants_last(const Graph& graph) {
  return rewrite_computation(graph, [](Rewriter& b, const Node& node) -> std::optional<Value> {
    const bool commutes = is_function(node.op, ops::Fn::add) || is_function(node.op, ops::Fn::mul);
    if (!commutes || !b.graph().is_constant(node.inputs[0])) return std::nullopt;
    return b.emit(node.op, {node.inputs[1], node.inputs[0]});
  });
}

}  // namespace tensorkiln
