#include <unordered_map>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {

Graph merge_duplicates(const Graph& graph) {
  std::unordered_map<std::string, Value> seen;
  return rewrite(graph, [&](Rewriter& builder, const Node& node) -> std::optional<Value> {
    if (node.op.is_barrier()) return std::nullopt;  // Outside code may draw random numbers.
    const Value old = node.output();
    const Tensor* data = graph.data(old);
    std::string key = fmt::format("{} {} {}", node.op.text(), node.provenance.precision,
                                  map(node.inputs, [](Value input) { return input.id; }));
    if (node.op.is<Constant>()) {
      // Weights that are equal today may differ once they are replaced.
      const std::optional<double> number = graph.literal(old);
      if (!number) return std::nullopt;
      key += fmt::format(" {}", *number);
    }
    const auto [entry, is_new] = seen.try_emplace(key);
    if (is_new) entry->second = builder.emit(node.op, node.inputs);
    if (data != nullptr) builder.graph().set_data(entry->second, *data);
    return entry->second;
  });
}

}  // namespace tensorkiln
