#include "compiler/levels.h"

#include "ops/control.h"
#include "ops/external.h"

namespace tensorkiln {

void insert_symbols(const Shape& shape, SymbolSet& symbols) {
  for (const Dim& size : shape) {
    for (const std::int64_t id : size.symbols()) symbols.insert(id);
  }
}

SymbolSet symbols_of(const Node& node) {
  SymbolSet symbols;
  insert_symbols(node.op.sizes(), symbols);
  for (const Body& body : node.op.bodies()) {
    for (const Node& inner : body->nodes()) symbols.merge(symbols_of(inner));
    for (const Assumption& each : body->assumptions) insert_symbols({each.margin}, symbols);
  }
  return symbols;
}

Ints readable_symbols(const Type& type) {
  Ints ids;
  for (const Dim& size : type.shape) {
    std::int64_t scale = 0;
    std::int64_t offset = 0;
    if (const Symbol* symbol = size.linear_in(scale, offset)) ids.push_back(symbol->id);
  }
  return ids;
}

Levels::Levels(const Graph& graph, const SymbolSet& known) : of_value(graph.value_count()) {
  for (const std::int64_t id : known) of_symbol[id] = 0;
  for (const Node& node : graph.nodes()) place_early(graph, node);
  // Kernels then move as late as they can, next to their readers, with which they may fuse.
  std::vector<int> needed(graph.value_count(), last);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    int& level = of_value[node->output().id];
    if (!node->op.is_barrier()) level = needed[node->output().id];
    for (const Value input : node->inputs) needed[input.id] = std::min(needed[input.id], level);
  }
  kernels.resize(last + 1);
  barriers.resize(last + 1);
  for (const Node& node : graph.nodes()) {
    if (node.op.is_barrier()) {
      barriers[of(node)].push_back(&node);
    } else if (!graph.is_constant(node)) {
      kernels[of(node)].push_back(&node);
    }
  }
}

void Levels::place_early(const Graph& graph, const Node& node) {
  int level = 0;
  for (const Value input : node.inputs) {
    const Node* producer = graph.producer(input);
    const bool follows_barrier = producer != nullptr && producer->op.is_barrier();
    level = std::max(level, of_value[input.id] + (follows_barrier ? 1 : 0));
  }
  const bool finds_sizes = node.op.is_barrier() && !node.op.is<ops::Custom>();
  for (const std::int64_t id : symbols_of(node)) {
    const auto found = of_symbol.find(id);
    TK_RULE(found != of_symbol.end() || finds_sizes, "nothing gives the size '{}' before {}",
            graph.symbols.at(id).name, node.op.name());
    if (found != of_symbol.end()) level = std::max(level, found->second);
  }
  for (const Value output : node.outputs) {
    of_value[output.id] = level;
    for (const std::int64_t id : finds_sizes ? readable_symbols(graph.type(output)) : Ints()) {
      // What follows a check of a size may rely on it.
      if (node.op.is<ops::Measure>() || !of_symbol.contains(id)) of_symbol[id] = level + 1;
    }
  }
  last = std::max(last, level + (node.op.is_barrier() ? 1 : 0));
}

}  // namespace tensorkiln
