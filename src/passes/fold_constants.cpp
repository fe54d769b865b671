#include "passes/folding_cost.h"
#include "passes/passes.h"
#include "support/progress.h"

namespace tensorkiln {

namespace {

/// A mask that is the same everywhere as one element, so that it can be seen as a literal.
Tensor compacted(Tensor tensor) {
  if (tensor.dtype != DType::boolean || tensor.elements() == 0) return tensor;
  const std::byte* first = tensor.data;
  if (std::all_of(first, first + tensor.span_bytes(),
                  [&](std::byte each) { return each == *first; })) {
    tensor.strides.assign(tensor.strides.size(), 0);
  }
  return tensor;
}

}  // namespace

Graph fold_constants(const Graph& graph) {
  Graph result = graph;
  // How often each value's data will still be read. Reads at run time are never counted down.
  std::vector<int> readers(graph.value_count());
  for (const Port& output : graph.outputs) ++readers[output.value.id];
  std::vector<const Node*> to_fold;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const bool wanted = any_of(node->outputs, [&](Value output) {
      return readers[output.id] > 0 && graph.data(output) == nullptr;
    });
    if (graph.is_constant(*node) && !wanted) continue;
    if (graph.is_constant(*node)) to_fold.push_back(&*node);
    for (const Value input : node->inputs) ++readers[input.id];
  }

  check_folding_cost(graph, {to_fold.rbegin(), to_fold.rend()}, readers);

  const auto drop_if_unread = [&](Value value) {
    const Node* producer = graph.producer(value);
    const auto* source = producer->op.as<Constant>();
    const bool is_literal = source != nullptr && source->name.empty();  // Recipes need those.
    if (readers[value.id] == 0 && !is_literal) result.set_data(value, std::nullopt);
  };
  for (auto node = to_fold.rbegin(); node != to_fold.rend(); ++node) {
    poll_interrupt();
    const Tensors results = (*node)->op.evaluate(map((*node)->inputs, [&](Value input) {
      const Tensor& data = *result.data(input);
      const DType dtype = graph.type(input).dtype;
      return data.dtype == dtype ? data : data.clone(dtype);
    }));
    for (std::size_t i = 0; i < results.size(); ++i)
      result.set_data((*node)->outputs[i], compacted(results[i]));
    for (const Value input : (*node)->inputs) {
      --readers[input.id];
      drop_if_unread(input);
    }
  }
  for (const Node& node : graph.nodes()) {
    if (!graph.is_constant(node)) continue;
    for (const Value output : node.outputs) drop_if_unread(output);
  }
  return result;
}

}  // namespace tensorkiln
