#include "compiler/idle_calls.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

#include "ops/elementwise.h"
#include "ops/external.h"
#include "ops/movement.h"
#include "support/text.h"

namespace tensorkiln {
namespace {

struct Kind {
  std::string_view one;
  std::string_view several;
  /// What the front ends call it, in lower case.
  std::string_view names;
  /// Whether a call with no nodes is only one whose result is unused.
  bool leaves_nodes = false;
};

constexpr std::array kKinds{
    Kind{"dropout", "dropouts",
         "dropout dropout_ dropout1d dropout2d dropout3d alphadropout alpha_dropout "
         "featurealphadropout feature_alpha_dropout feature_dropout native_dropout"},
    Kind{"identity", "identities", "identity alias detach _copy blockgrad stop_gradient"},
    Kind{"concatenation of one input or none", "concatenations of one input or none",
         "cat concat concatenate", true},
    Kind{"copy", "copies", "clone contiguous"}};

/// From such as "torch.nn.Dropout.forward", "aten.cat.default" or "onnx::Identity".
const Kind* kind_of(std::string_view call) {
  constexpr std::array<std::string_view, 4> kOwners{"torch", "aten", "onnx", "mxnet"};
  std::string text = lower_case(call);
  std::replace(text.begin(), text.end(), ':', '.');
  std::vector<std::string_view> parts = split(text, '.');
  if (!contains(kOwners, parts.front())) return nullptr;
  if (parts.back() == "forward" || parts.back() == "default") parts.pop_back();
  const auto* found = std::find_if(kKinds.begin(), kKinds.end(), [&](const Kind& kind) {
    return contains(split(kind.names, ' '), parts.back());
  });
  return found == kKinds.end() ? nullptr : found;
}

enum class Work : std::uint8_t { no_nodes, idle_nodes, some };

/// Casts come of the types that a call is computed in, and constants of results that nothing reads.
bool is_idle(const Graph& graph, const Node& node) {
  const auto* concat = node.op.as<ops::Concat>();
  if (concat == nullptr) return graph.is_constant(node) || is_function(node.op, ops::Fn::cast);
  return std::count_if(node.inputs.begin(), node.inputs.end(), [&](Value piece) {
           return graph.type(piece).shape[concat->axis] != 0;
         }) <= 1;
}

void find_work(const Graph& graph, std::vector<Work>& by_origin) {
  for (const Node& node : graph.nodes()) {
    if (const int origin = node.provenance.origin; origin >= 0) {
      Work& work = by_origin.at(origin);
      work = std::max(work, is_idle(graph, node) ? Work::idle_nodes : Work::some);
    }
    if (const auto* foreign = node.op.as<ops::Foreign>()) {
      for (const std::int64_t origin : foreign->origins) by_origin.at(origin) = Work::some;
    }
    for (const Body& body : node.op.bodies()) find_work(*body, by_origin);
  }
}

}  // namespace

void report_idle_calls(const Graph& graph, const Log& log) {
  std::vector<Work> work(graph.origins.size());
  find_work(graph, work);

  std::map<const Kind*, int> counts;
  std::vector<std::string> lines;
  std::map<std::string, int> repeats;
  for (std::size_t i = 0; i < work.size(); ++i) {
    const Origin& origin = graph.origins[i];
    const Kind* kind = kind_of(origin.call);
    if (kind == nullptr || work[i] == Work::some) continue;
    if (kind->leaves_nodes && work[i] == Work::no_nodes) continue;
    ++counts[kind];
    const std::string line = fmt::format("{} at {}", origin.call, origin.place());
    if (++repeats[line] == 1) lines.push_back(line);
  }
  if (counts.empty()) return;

  const auto counted = [](const auto& item) {
    return fmt::format("{} {}", item.second,
                       item.second == 1 ? item.first->one : item.first->several);
  };
  log(LogLevel::warning, "Removed, since they do nothing at inference: {}.{}",
      fmt::join(map(counts, counted), ", "),
      log.shows(LogLevel::info) ? "" : " The log level 'info' shows where.");
  for (const std::string& line : lines) {
    log(LogLevel::info, "  {}{}", line,
        repeats[line] > 1 ? fmt::format(" ({} times)", repeats[line]) : "");
  }
}

}  // namespace tensorkiln
