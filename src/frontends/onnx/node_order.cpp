#include "frontends/onnx/node_order.h"

#include <set>
#include <unordered_map>

namespace tensorkiln::frontends::onnx {
namespace {

using NameSet = std::set<std::string_view>;

/// Its inputs, and what its graphs read from around it.
NameSet names_read_by(const StoredNode& node) {
  NameSet names(node.inputs.begin(), node.inputs.end());
  for (const auto& attribute : node.attributes) {
    const auto* held = std::get_if<std::shared_ptr<const StoredGraph>>(&attribute.second);
    if (held == nullptr) continue;
    const StoredGraph& graph = **held;
    NameSet inner;
    for (const Declaration& output : graph.outputs) inner.insert(output.name);
    for (const StoredNode& each : graph.nodes) inner.merge(names_read_by(each));
    for (const StoredNode& each : graph.nodes) {
      for (const std::string& output : each.outputs) inner.erase(output);
    }
    for (const Declaration& input : graph.inputs) inner.erase(input.name);
    for (const auto& initializer : graph.initializers) inner.erase(initializer.first);
    names.merge(inner);
  }
  names.erase("");
  return names;
}

}  // namespace

NodeOrder order_nodes(const StoredGraph& graph, const Names& wanted) {
  std::unordered_map<std::string_view, std::size_t> producers;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) {
      TK_REQUIRE(FormatError, name.empty() || producers.emplace(name, i).second,
                 "two nodes make the value '{}'", name);
    }
  }

  NameSet sources;
  std::set<std::size_t> needed;
  std::vector<std::vector<std::size_t>> readers(graph.nodes.size());
  std::vector<int> awaited(graph.nodes.size());
  std::vector<std::size_t> pending;
  const auto need = [&](std::string_view name) {
    const auto found = producers.find(name);
    if (found == producers.end()) {
      sources.insert(name);
    } else if (needed.insert(found->second).second) {
      pending.push_back(found->second);
    }
    return found;
  };
  for (const std::string& name : wanted) need(name);
  std::set<std::size_t> ready;
  while (!pending.empty()) {
    const std::size_t index = pending.back();
    pending.pop_back();
    for (const std::string_view name : names_read_by(graph.nodes[index])) {
      const auto producer = need(name);
      if (producer == producers.end()) continue;
      readers[producer->second].push_back(index);
      ++awaited[index];
    }
    if (awaited[index] == 0) ready.insert(index);
  }

  NodeOrder order{{}, {sources.begin(), sources.end()}};
  while (!ready.empty()) {
    const std::size_t index = ready.extract(ready.begin()).value();
    order.nodes.push_back(&graph.nodes[index]);
    needed.erase(index);
    for (const std::size_t reader : readers[index]) {
      if (--awaited[reader] == 0) ready.insert(reader);
    }
  }
  TK_REQUIRE(FormatError, needed.empty(),
             "its nodes form a cycle, which the {} node '{}' waits for",
             graph.nodes[*needed.begin()].key, graph.nodes[*needed.begin()].name);
  return order;
}

}  // namespace tensorkiln::frontends::onnx
