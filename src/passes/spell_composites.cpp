#include "ops/composite.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {

Graph spell_composites(const Graph& graph, bool (*has_kernel)(const Graph&, const Node&)) {
  return rewrite_computation(
      graph, [&](Rewriter& builder, const Node& node) -> std::optional<Value> {
        if (has_kernel != nullptr && has_kernel(graph, *graph.producer(node.output()))) return {};
        return ops::spell_composite(builder, node.op, node.inputs);
      });
}

}  // namespace tensorkiln
