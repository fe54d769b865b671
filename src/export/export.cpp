#include "export/export.h"

#include "export/scope.h"

namespace tensorkiln::onnx_export {
namespace {

/// Lets a node write an output itself, where only the Identity that names it reads the result.
void name_results(StoredGraph& graph) {
  std::map<std::string, std::string*> results;
  std::map<std::string, int> reads;
  for (auto& node : graph.nodes) {
    // A body may read any value.
    if (node.key == "onnx::If" || node.key == "onnx::Loop") results.clear();
    for (std::string& name : node.outputs) results[name] = &name;
    for (const std::string& name : node.inputs) ++reads[name];
  }
  for (auto& node : graph.nodes) {
    if (node.key != "onnx::Identity" || reads[node.inputs[0]] != 1) continue;
    if (const auto found = results.find(node.inputs[0]); found != results.end()) {
      *found->second = node.outputs[0];
      node.key.clear();
    }
  }
  std::erase_if(graph.nodes, [](const auto& node) { return node.key.empty(); });
}

/// The first opset, from the dialect's on, that can express the whole graph.
std::int64_t first_sufficient_opset(const Graph& graph, Dialect dialect) {
  while (true) {
    try {
      Notes unread;
      to_noted_onnx(graph, dialect, unread);
      return dialect.opset;
    } catch (const NeedsOpset& need) {
      dialect.opset = need.opset;
    }
  }
}

}  // namespace

StoredModel to_noted_onnx(const Graph& original, const Dialect& dialect, Notes& notes) {
  const Graph graph = spell_for_onnx(original, dialect);
  Document document{dialect};
  for (const auto* ports : {&graph.inputs(), &graph.outputs}) {
    for (const Port& port : *ports) document.names.insert(port.name);
  }
  Scope s(document, graph);
  for (const Port& port : graph.inputs()) {
    s.bind(port.value, s.add_input(port.name, graph.type(port.value)));
  }
  s.write_nodes();
  for (const Port& port : graph.outputs) {
    s.add_output(port.name, s.in(port.value), graph.type(port.value));
  }
  StoredModel model{s.finish(), {{"onnx", dialect.opset}}, {}};
  name_results(model.graph);
  notes = std::move(document.notes);
  return model;
}

StoredModel to_onnx(const Graph& graph, const Dialect& dialect) {
  TK_REQUIRE(InputError, dialect.opset >= kOldestOpset && dialect.opset <= kNewestOpset,
             "opset must be from {} to {}; got {}", kOldestOpset, kNewestOpset, dialect.opset);
  try {
    Notes unread;
    return to_noted_onnx(graph, dialect, unread);
  } catch (const NeedsOpset& need) {
    fail<UnsupportedError>(
        "cannot export {}\n  opset {} cannot express {}; this model can be written from opset {}",
        need.call.empty() ? "the model" : need.call, dialect.opset, need.what,
        first_sufficient_opset(graph, {need.opset, dialect.lacks}));
  }
}

}  // namespace tensorkiln::onnx_export
