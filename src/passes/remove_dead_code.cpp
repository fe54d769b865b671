#include "ops/control.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {

Graph remove_dead_code(const Graph& graph) {
  std::vector<bool> live(graph.value_count());
  for (const Port& output : graph.outputs) live[output.value.id] = true;
  // A barrier that gives a size its value is needed, though no operand may show it.
  std::vector<bool> given(graph.symbols.size());
  for (Value value{0}; value.id < graph.value_count(); ++value.id) {
    const Node* node = graph.producer(value);
    if (node != nullptr && !node->op.is_barrier()) continue;
    if (node != nullptr && node->op.is<ops::Measure>()) live[value.id] = true;
    for (const Dim& size : graph.type(value).shape) {
      for (const std::int64_t id : size.symbols()) {
        if (!given.at(id)) live[value.id] = given[id] = true;
      }
    }
  }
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
