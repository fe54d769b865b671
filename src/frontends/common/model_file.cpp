#include "frontends/common/model_file.h"

#include <set>

namespace tensorkiln::frontends {
namespace {

/// Layers of one kind that fail for one reason are listed together.
constexpr std::size_t kMostNodesNamed = 5;

}  // namespace

void declare_outputs(Graph& graph, std::vector<Port> outputs, const ImportOptions& options) {
  const std::vector<std::string>& names = options.output_names;
  TK_REQUIRE(InputError, names.empty() || names.size() == outputs.size(),
             "output_names must have a name for each of the outputs {}; got {}",
             map(outputs, [](const Port& port) { return port.name; }), names);
  std::set<std::string> taken;
  for (const Port& input : graph.inputs()) taken.insert(input.name);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    std::string& name = outputs[i].name;
    if (!names.empty()) {
      name = names[i];
      TK_REQUIRE(InputError, !name.empty() && !taken.contains(name),
                 "output_names must differ from each other and from the inputs' names; got '{}'",
                 name);
    }
    const std::string stem = name;
    for (std::size_t number = i; !taken.insert(name).second; ++number) {
      name = fmt::format("{}_{}", stem, number);
    }
  }
  graph.outputs = std::move(outputs);
}

NodeReport::NodeReport(Graph& graph, std::filesystem::path file, Log log)
    : graph_(graph), file_(std::move(file)), log_(std::move(log)) {}

int NodeReport::add(const std::string& key, const std::string& node_name) {
  graph_.origins.push_back({key, node_name, file_, 0, fmt::format("node '{}'", node_name), ""});
  return static_cast<int>(graph_.origins.size()) - 1;
}

void NodeReport::fail(int origin, const std::string& reason) { reasons_.emplace(origin, reason); }

void NodeReport::finish() const {
  for (int i = 0; log_.shows(LogLevel::verbose) && i < std::ssize(graph_.origins); ++i) {
    const Origin& origin = graph_.origins[i];
    log_(LogLevel::verbose, "\nFound '{}' ({}converter available) in {}\n{}", origin.call,
         reasons_.contains(i) ? "no " : "", origin.function, origin.file);
  }
  if (reasons_.empty()) return;

  std::map<std::pair<std::string, std::string>, std::vector<std::string>> nodes;
  for (const auto& item : reasons_) {
    const Origin& origin = graph_.origins.at(item.first);
    nodes[{origin.call, item.second}].push_back(origin.module);
  }
  std::string message = file_.string() + " cannot be compiled:";
  for (const auto& item : reasons_) {
    const std::string& key = graph_.origins[item.first].call;
    std::vector<std::string> names = std::exchange(nodes[{key, item.second}], {});
    const std::size_t count = names.size();
    if (count == 0) continue;
    names.resize(std::min(count, kMostNodesNamed));
    message += fmt::format(
        "\n  {} at node{} '{}'{}\n    {}", key, count > 1 ? "s" : "", fmt::join(names, "', '"),
        count > names.size() ? fmt::format(" and {} more", count - names.size()) : "", item.second);
  }
  throw UnsupportedError(message);
}

}  // namespace tensorkiln::frontends
