#include "passes/rewrite.h"

namespace tensorkiln {

void Rewriter::count_uses(Value x, int uses) {
  uses_.resize(graph().value_count());
  uses_[x.id] += uses;
}

Graph rewrite(const Graph& graph, const Rule& rule) {
  Graph result;
  result.symbols = graph.symbols;
  result.origins = graph.origins;
  Rewriter rewriter(result);
  const std::vector<int> uses = graph.use_counts();
  Values renamed(graph.value_count());
  const auto rename = [&](Value old, Value value) {
    renamed[old.id] = value;
    rewriter.count_uses(value, uses[old.id]);
  };

  for (const Port& input : graph.inputs()) {
    rename(input.value, result.add_input(input.name, graph.type(input.value)));
  }
  for (Node node : graph.nodes()) {
    for (Value& input : node.inputs) input = renamed[input.id];
    rewriter.provenance = node.provenance;
    if (const std::optional<Value> value = rule(rewriter, node)) {
      TK_ASSERT(value == kDropped || node.outputs.size() == 1);
      if (value != kDropped) rename(node.output(), *value);
      continue;
    }
    const Node& kept = result.add(node.op, node.inputs, rewriter.provenance);
    for (std::size_t i = 0; i < kept.outputs.size(); ++i) {
      rename(node.outputs[i], kept.outputs[i]);
      if (const Tensor* data = graph.data(node.outputs[i])) result.set_data(kept.outputs[i], *data);
    }
  }
  rewriter.provenance = {};
  for (Port output : graph.outputs) {
    // A rule may compute in another type, but the interface keeps its own.
    const Type& type = graph.type(output.value);
    output.value = rewriter.cast(renamed[output.value.id], type.dtype);
    TK_ASSERT(result.type(output.value) == type);
    result.outputs.push_back(std::move(output));
  }
  return result;
}

Graph rewrite_computation(const Graph& graph, const Rule& rule) {
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    return graph.is_constant(node) ? std::nullopt : rule(rewriter, node);
  });
}

}  // namespace tensorkiln
