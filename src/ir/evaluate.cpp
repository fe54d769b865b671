#include "ir/graph.h"
#include "ir/replay.h"

namespace tensorkiln {

Tensors replay(const Graph& graph, const Tensors& inputs, const Bindings& bindings,
               const std::function<void(Value, Tensor&)>& visit) {
  std::vector<std::optional<Tensor>> values(graph.value_count());
  std::vector<int> readers = graph.use_counts();
  const auto keep = [&](Value value, Tensor tensor) {
    if (visit) visit(value, tensor);
    values[value.id] = std::move(tensor);
  };
  const auto read = [&](Value value) {
    Tensor tensor = values[value.id].value();
    if (--readers[value.id] == 0) values[value.id].reset();
    return tensor;
  };
  const auto is_known = [&](Value value) { return values[value.id].has_value(); };
  const auto has_data = [&](Value value) { return graph.data(value) != nullptr; };

  for (std::size_t i = 0; i < inputs.size(); ++i) keep(graph.inputs()[i].value, inputs[i]);
  for (const Node& node : graph.nodes()) {
    const bool runs =
        !node.op.is<Constant>() && !all_of(node.outputs, has_data) && all_of(node.inputs, is_known);
    const Tensors results =
        runs ? node.op.at(bindings).evaluate(map(node.inputs, read)) : Tensors();
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const Value output = node.outputs[i];
      if (const Tensor* data = graph.data(output)) {
        keep(output, data->dense(graph.type(output).dtype));
      } else if (runs) {
        keep(output, results.at(i));
      }
    }
  }
  return map(graph.outputs, [&](const Port& output) { return read(output.value); });
}

Tensors evaluate(const Graph& graph, const Tensors& inputs, const Bindings& bindings) {
  TK_ASSERT(inputs.size() == graph.inputs().size());
  return replay(graph, inputs, bindings, {});
}

}  // namespace tensorkiln
