#include "ir/graph.h"

namespace tensorkiln {

Tensors evaluate(const Graph& graph, const Tensors& inputs, const Bindings& bindings) {
  TK_ASSERT(inputs.size() == graph.inputs().size());
  std::vector<std::optional<Tensor>> values(graph.value_count());
  for (std::size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i].value.id] = inputs[i];
  const auto read = [&](Value value) { return values[value.id].value(); };

  for (const Node& node : graph.nodes()) {
    const bool computable =
        !node.op.is<Constant>() && all_of(node.inputs, [&](Value v) { return !!values[v.id]; });
    if (computable && any_of(node.outputs, [&](Value v) { return graph.data(v) == nullptr; })) {
      const Tensors results = node.op.at(bindings).evaluate(map(node.inputs, read));
      for (std::size_t i = 0; i < results.size(); ++i) values[node.outputs[i].id] = results[i];
    }
    for (const Value output : node.outputs) {
      if (const Tensor* data = graph.data(output)) {
        values[output.id] = data->dense(graph.type(output).dtype);
      }
    }
  }
  return map(graph.outputs, [&](const Port& output) { return read(output.value); });
}

}  // namespace tensorkiln
