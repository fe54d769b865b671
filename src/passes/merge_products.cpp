#include <map>

#include "ops/matmul.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

/// A matmul by constant weights whose result, after any bias, is only read through views. Had it
/// other arithmetic to do, that would be better fused into it.
struct Projection {
  Value weights;
  std::optional<Value> bias;
  Value result;
};

using Siblings = std::map<std::tuple<Value, DType, bool>, std::vector<Projection>>;

Siblings find_siblings(const Graph& graph) {
  std::vector<std::vector<const Node*>> readers(graph.value_count());
  for (const Node& node : graph.nodes()) {
    for (const Value input : node.inputs) readers[input.id].push_back(&node);
  }
  const std::vector<int> uses = graph.use_counts();
  const auto only_reader = [&](Value value) {
    return uses[value.id] == 1 && !readers[value.id].empty() ? readers[value.id][0] : nullptr;
  };

  Siblings siblings;
  for (const Node& node : graph.nodes()) {
    if (!node.op.is<ops::MatMul>() || graph.is_constant(node)) continue;
    Projection projection{node.inputs[1], std::nullopt, node.output()};
    const Shape& shape = graph.type(projection.weights).shape;
    if (!graph.is_constant(projection.weights) || shape.size() != 2) continue;
    const Node* reader = only_reader(projection.result);
    if (reader != nullptr && is_function(reader->op, ops::Fn::add) &&
        graph.is_constant(reader->inputs[1]) &&
        graph.type(reader->inputs[1]).shape == Shape{shape[1]}) {
      projection = {projection.weights, reader->inputs[1], reader->output()};
      reader = only_reader(projection.result);
    }
    if (reader == nullptr || !reader->op.is_view()) continue;
    siblings[{node.inputs[0], node.provenance.precision, projection.bias.has_value()}].push_back(
        projection);
  }
  std::erase_if(siblings, [](const auto& item) { return item.second.size() < 2; });
  return siblings;
}

}  // namespace

Graph merge_products(const Graph& graph) {
  const Siblings siblings = find_siblings(graph);
  std::map<Value, const Siblings::value_type*> family_of;
  std::map<Value, Dim> start_of;
  for (const auto& family : siblings) {
    Dim start = 0;
    for (const Projection& projection : family.second) {
      family_of[projection.result] = &family;
      start_of.emplace(projection.result, start);
      start = start + graph.type(projection.result).shape.back();
    }
  }

  std::map<const Siblings::value_type*, Value> merged;
  return rewrite_computation(
      graph, [&](Rewriter& builder, const Node& node) -> std::optional<Value> {
        const auto found = family_of.find(node.output());
        if (found == family_of.end()) return std::nullopt;
        const auto& [key, projections] = *found->second;
        const auto [whole, is_new] = merged.try_emplace(found->second);
        if (is_new) {
          const Values weights = map(projections, [&](const Projection& p) {
            return builder.swap_axes(builder.renamed(p.weights), 0,
                                     1);  // Joined as they are stored.
          });
          whole->second =
              builder.emit(ops::MatMul{}, {builder.renamed(std::get<Value>(key)),
                                           builder.swap_axes(builder.concat(weights, 0), 0, 1)});
          if (std::get<bool>(key)) {
            const Values biases =
                map(projections, [&](const Projection& p) { return builder.renamed(*p.bias); });
            whole->second = builder.add(whole->second, builder.concat(biases, 0));
          }
        }
        return builder.slice(whole->second, -1, start_of.at(node.output()),
                             graph.type(node.output()).shape.back());
      });
}

}  // namespace tensorkiln
