#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {

Graph remove_dead_code(const Graph& graph) {
  std::vector<bool> live(graph.value_count());
  for (const Port& output : graph.outputs) live[output.value.id] = true;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!any_of(node->outputs, [&](Value output) { return live[output.id]; })) continue;
    for (const Value input : node->inputs) live[input.id] = true;
  }
  return rewrite(graph, [&](Rewriter&, const Node& node) -> std::optional<Value> {
    if (any_of(node.outputs, [&](Value output) { return live[output.id]; })) return std::nullopt;
    return kDropped;
  });
}

}  // namespace tensorkiln
