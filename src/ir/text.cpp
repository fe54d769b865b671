#include <filesystem>

#include "ir/graph.h"

namespace tensorkiln {
namespace {

std::string value_name(Value value) { return fmt::format("%{}", value.id); }

/// By value id, whether it is only part of a recipe.
std::vector<bool> find_hidden(const Graph& graph) {
  std::vector<bool> hidden(graph.value_count(), true);
  for (const Port& output : graph.outputs) hidden[output.value.id] = false;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const Value result = node->output();
    if (!graph.is_constant(result)) hidden[result.id] = false;
    if (hidden[result.id] || graph.data(result) != nullptr) continue;
    for (const Value input : node->inputs) hidden[input.id] = false;
  }
  return hidden;
}

std::string definition(const Graph& graph, const Node& node) {
  const Tensor* data = graph.data(node.output());
  if (data == nullptr) {
    const std::string call =
        fmt::format("{}({})", node.op.text(), fmt::join(map(node.inputs, value_name), ", "));
    const DType precision = node.provenance.precision;
    return is_half(precision) ? fmt::format("{} in {}", call, precision) : call;
  }
  if (const auto number = graph.literal(node.output())) return fmt::format("{}", *number);
  const auto* source = node.op.as<Constant>();
  const std::string what = source == nullptr      ? "folded"
                           : source->name.empty() ? "literal"
                                                  : "weight " + source->name;
  return is_half(data->dtype) ? fmt::format("{} in {}", what, data->dtype) : what;
}

}  // namespace

std::string to_text(const Graph& graph) {
  std::vector<std::string> lines;
  for (const Symbol& symbol : graph.symbols) {
    lines.push_back(fmt::format("size {} in {}..{}", symbol.name, symbol.min, symbol.max));
  }
  for (const Assumption& assumption : graph.assumptions) {
    lines.push_back(fmt::format("assume {} >= 0", assumption.margin));
  }
  for (const Port& input : graph.inputs()) {
    lines.push_back(fmt::format("%{}: {} = input {}", input.value.id,
                                graph.type(input.value).text(), input.name));
  }
  const std::vector<bool> hidden = find_hidden(graph);
  for (const Node& node : graph.nodes()) {
    if (all_of(node.outputs, [&](Value output) { return hidden[output.id]; })) continue;
    const auto results = map(node.outputs, [&](Value output) {
      return fmt::format("%{}: {}", output.id, graph.type(output).text());
    });
    lines.push_back(fmt::format("{} = {}", fmt::join(results, ", "), definition(graph, node)));
    if (node.provenance.origin < 0) continue;
    if (const Origin& origin = graph.origins[node.provenance.origin]; !origin.file.empty()) {
      const std::string file = std::filesystem::path(origin.file).filename();
      lines.back() += fmt::format("  # {}:{}", file, origin.line);
    }
  }
  for (const Port& output : graph.outputs) {
    lines.push_back(fmt::format("output {} = %{}", output.name, output.value.id));
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace tensorkiln
