#include "passes/rewrite.h"

#include <utility>

#include "support/progress.h"

namespace tensorkiln {

void Rewriter::rename(Value old, Value value, int uses) {
  if (old.id >= std::ssize(renamed_)) renamed_.resize(old.id + 1);
  renamed_[old.id] = value;
  if (value == kDropped) return;
  uses_.resize(graph().value_count());
  uses_[value.id] += uses;
}

Graph rewrite(const Graph& graph, const Rule& rule) {
  Graph result;
  result.symbols = graph.symbols;
  result.origins = graph.origins;
  result.assumptions = graph.assumptions;
  Rewriter rewriter(result);
  const std::vector<int> uses = graph.use_counts();
  const auto rename = [&](Value old, Value value) { rewriter.rename(old, value, uses[old.id]); };
  std::vector<const Node*> nodes = map(graph.nodes(), [](const Node& node) { return &node; });
  std::stable_partition(nodes.begin(), nodes.end(),
                        [&](const Node* node) { return graph.is_constant(*node); });

  for (const Port& input : graph.inputs()) {
    rename(input.value, result.add_input(input.name, graph.type(input.value)));
  }
  for (const Node* old : nodes) {
    poll_interrupt();
    Node node = *old;
    for (Value& input : node.inputs) input = rewriter.renamed(input);
    rewriter.provenance = node.provenance;
    if (const std::optional<Value> value = rule(rewriter, node)) {
      Values results = std::exchange(rewriter.several, {});
      if (results.empty()) results.assign(value == kDropped ? node.outputs.size() : 1, *value);
      TK_ASSERT(results.size() == node.outputs.size());
      for (std::size_t i = 0; i < results.size(); ++i) rename(node.outputs[i], results[i]);
      continue;
    }
    const Node& kept = result.add(node.op, node.inputs, rewriter.provenance);
    for (std::size_t i = 0; i < kept.outputs.size(); ++i) {
      rename(node.outputs[i], kept.outputs[i]);
      if (const Tensor* data = graph.data(node.outputs[i])) result.set_data(kept.outputs[i], *data);
    }
  }
  for (const Label& label : graph.labels) {
    const Value value = rewriter.renamed(label.value);
    if (value != kDropped) result.labels.push_back({label.name, value, label.origin});
  }
  rewriter.provenance = {};
  for (Port output : graph.outputs) {
    // A rule may compute in another type, but the interface keeps its own.
    const Type& type = graph.type(output.value);
    output.value = rewriter.cast(rewriter.renamed(output.value), type.dtype);
    TK_ASSERT(result.type(output.value) == type);
    result.outputs.push_back(std::move(output));
  }
  return result;
}

Graph rewrite_computation(const Graph& graph, const Rule& rule) {
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    return graph.is_constant(node) || node.op.is_barrier() ? std::nullopt : rule(rewriter, node);
  });
}

}  // namespace tensorkiln
