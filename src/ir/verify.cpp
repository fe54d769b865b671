#include <set>

#include "ir/graph.h"

namespace tensorkiln {
namespace {

void verify_symbols(const Graph& graph) {
  std::set<std::string> names;
  for (int id = 0; id < std::ssize(graph.symbols); ++id) {
    const Symbol& symbol = graph.symbols[id];
    TK_RULE(symbol.id == id && names.insert(symbol.name).second, "two sizes are named '{}'",
            symbol.name);
    TK_RULE(0 <= symbol.min && symbol.min <= symbol.opt && symbol.opt <= symbol.max,
            "the size '{}' is tuned for {}, outside its range {}..{}", symbol.name, symbol.opt,
            symbol.min, symbol.max);
  }
  for (const Assumption& assumption : graph.assumptions) {
    TK_RULE(assumption.origin >= -1 && assumption.origin < std::ssize(graph.origins),
            "an assumption has no such origin");
  }
}

void verify_ports(const Graph& graph) {
  for (const Label& label : graph.labels) {
    TK_RULE(label.value.id >= 0 && label.value.id < graph.value_count() && label.origin >= -1 &&
                label.origin < std::ssize(graph.origins),
            "the label '{}' has no such value or origin", label.name);
  }
  std::set<std::string> names;
  for (const auto* ports : {&graph.inputs(), &graph.outputs}) {
    for (const Port& port : *ports) {
      TK_RULE(names.insert(port.name).second, "two inputs or outputs are named '{}'", port.name);
      const Type& type = graph.type(port.value);
      if (port.overwrites == -1) continue;
      TK_RULE(port.overwrites >= 0 && port.overwrites < std::ssize(graph.inputs()) &&
                  graph.type(graph.inputs()[port.overwrites].value) == type,
              "the output '{}' does not fit the input that it overwrites", port.name);
    }
  }
}

/// Every constant that is read must have data, or a recipe from constants that do.
void verify_nodes(const Graph& graph) {
  std::vector<bool> missing(graph.value_count());
  for (const Node& node : graph.nodes()) {
    TK_RULE(node.provenance.origin >= -1 && node.provenance.origin < std::ssize(graph.origins),
            "%{} has no such origin", node.output().id);
    const DType precision = node.provenance.precision;
    TK_RULE(compute_type(precision) == DType::float32 || precision == DType::int8,
            "%{} has precision {}", node.output().id, precision);
    for (const Body& body : node.op.bodies()) verify(*body);
    const bool unknown =
        node.op.is<Constant>() || any_of(node.inputs, [&](Value v) { return missing[v.id]; });
    TK_RULE(!unknown || graph.is_constant(node), "%{} reads a constant that has no data",
            node.output().id);
    for (const Value output : node.outputs) {
      missing[output.id] = unknown && graph.data(output) == nullptr;
    }
  }
  for (const Port& output : graph.outputs) {
    TK_RULE(!missing[output.value.id], "the output '{}' has no data", output.name);
  }
}

}  // namespace

void verify(const Graph& graph) {
  verify_symbols(graph);
  verify_ports(graph);
  verify_nodes(graph);
}

}  // namespace tensorkiln
