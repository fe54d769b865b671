#include "plan/fuse.h"

#include "ops/conv.h"
#include "ops/movement.h"

namespace tensorkiln {
namespace {

/// Bounds a kernel's arguments and registers.
constexpr std::size_t kMaxGroupSize = 48;
constexpr int kNone = -1;

/// Grows groups backwards from their results, so a group needs nothing that comes after it and
/// no cycle can form. Nodes and groups are known by the ids of their results.
class Fuser {
 public:
  Fuser(const Graph& graph, const Abilities& abilities)
      : graph_(graph),
        abilities_(abilities),
        readers_(graph.value_count()),
        lead_(graph.value_count(), kNone),
        group_of_(graph.value_count(), kNone),
        groups_(graph.value_count()) {}

  std::vector<Group> run() {
    survey();
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) place(**node);
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) merge((*node)->output());
    std::vector<Group> result;
    for (const Node* node : nodes_) {
      const int id = node->output().id;
      if (group_of_[id] != id) continue;
      for (auto* nodes : {&groups_[id].prologue, &groups_[id].epilogue}) {
        std::sort(nodes->begin(), nodes->end(),
                  [](const Node* a, const Node* b) { return a->output() < b->output(); });
      }
      result.push_back(std::move(groups_[id]));
    }
    return result;
  }

 private:
  const Shape& shape(Value value) const { return graph_.type(value).shape; }

  void survey() {
    for (const Port& output : graph_.outputs) readers_[output.value.id].push_back(nullptr);
    for (const Node& node : graph_.nodes()) {
      if (graph_.is_constant(node)) continue;
      for (const Value input : node.inputs) readers_[input.id].push_back(&node);
      if (is_alias(graph_, node) || node.op.is<ops::Concat>()) continue;
      nodes_.push_back(&node);
      int& lead = lead_[node.output().id];
      if (!node.op.is<ops::Elementwise>()) {
        lead = node.output().id;
        continue;
      }
      for (const Value input : node.inputs) {
        if (shape(input) == shape(node.output())) lead = std::max(lead, lead_[input.id]);
      }
    }
  }

  /// The group in whose epilogue all readers of the value stand, if it can take `nodes` more.
  int reading_group(Value value, std::size_t nodes) const {
    const std::vector<const Node*>& readers = readers_[value.id];
    if (readers.empty() || contains(readers, nullptr)) return kNone;
    const int group = group_of_[readers[0]->output().id];
    if (group == kNone) return kNone;
    if (!abilities_.fuses_calls &&
        graph_.producer(value)->provenance.origin != readers[0]->provenance.origin) {
      return kNone;
    }
    const std::vector<const Node*>& epilogue = groups_[group].epilogue;
    const bool fits = epilogue.size() + nodes <= kMaxGroupSize && shape({group}) == shape(value) &&
                      all_of(readers, [&](const Node* node) { return contains(epilogue, node); });
    return fits ? group : kNone;
  }

  /// Whether the node is part of making a float of an int8, which takes less room to store.
  bool dequantizes(const Node& node) const {
    if (is_function(node.op, ops::Fn::cast))
      return graph_.type(node.inputs[0]).dtype == DType::int8;
    if (!is_function(node.op, ops::Fn::sub) && !is_function(node.op, ops::Fn::mul)) return false;
    const Node* producer = graph_.producer(node.inputs[0]);
    return producer != nullptr && graph_.is_constant(node.inputs[1]) && dequantizes(*producer);
  }

  /// Where two products meet, as in a residual sum, each keeps what depends on it alone.
  void place(const Node& node) {
    const int id = node.output().id;
    int group = reading_group(node.output(), 1);
    if (group == kNone || (lead_[id] != kNone && lead_[id] != lead_[group] && !dequantizes(node))) {
      group = id;
    }
    group_of_[id] = group;
    if (node.op.is<ops::Elementwise>()) {
      groups_[group].epilogue.push_back(&node);
    } else {
      groups_[group].anchor = &node;
      groups_[group].source = node.inputs[0];
    }
  }

  /// Moves a group that found no anchor into the one step that reads it.
  void merge(Value result) {
    if (group_of_[result.id] != result.id || groups_[result.id].anchor != nullptr) return;
    const std::vector<const Node*>& nodes = groups_[result.id].epilogue;
    int into = reading_group(result, nodes.size());
    if (into != kNone) {
      groups_[into].epilogue.insert(groups_[into].epilogue.end(), nodes.begin(), nodes.end());
    } else if (const std::optional<Value> source = prologue_source(result)) {
      into = group_of_[readers_[result.id][0]->output().id];
      groups_[into].prologue = nodes;
      groups_[into].source = *source;
    } else {
      return;
    }
    for (const Node* node : nodes) group_of_[node->output().id] = into;
  }

  /// The group's one run-time operand, if the group can be a convolution's prologue. A larger
  /// window would compute it again for every tap.
  std::optional<Value> prologue_source(Value result) const {
    const std::vector<const Node*>& readers = readers_[result.id];
    if (!abilities_.conv_prologue || readers.size() != 1 || readers[0] == nullptr) return {};
    const auto* conv = readers[0]->op.as<ops::Conv>();
    const DType precision = readers[0]->provenance.precision;
    const bool suits = abilities_.half_precision ? is_half(precision) : precision != DType::int8;
    if (conv == nullptr || readers[0]->inputs[0] != result || !suits ||
        graph_.type(result).dtype != DType::float32 || conv->groups != 1 ||
        !conv->window.is_point()) {
      return {};
    }
    Values sources;
    for (const Node* node : groups_[result.id].epilogue) {
      for (const Value input : node->inputs) {
        const bool known = group_of_[input.id] == result.id || contains(sources, input);
        if (!known && !is_per_channel(input, shape(result))) sources.push_back(input);
      }
    }
    if (sources.size() != 1 || graph_.type(sources[0]) != graph_.type(result)) return {};
    if (graph_.is_constant(sources[0])) return {};
    if (!abilities_.half_precision) return sources[0];
    const Node* producer = graph_.producer(sources[0]);
    const bool is_half_already = producer != nullptr && producer->provenance.precision == precision;
    return is_half_already ? std::optional(sources[0]) : std::nullopt;
  }

  bool is_per_channel(Value value, const Shape& image) const {
    const Shape& own = shape(value);
    const auto channel = std::ssize(own) - std::ssize(image) + 1;
    if (graph_.is_constant(value)) return product(own) == (channel >= 0 ? own[channel] : 1);
    // A value for each image and channel, such as the gate of a squeeze-and-excitation block.
    return !abilities_.half_precision && channel == 1 && own != image &&
           all_equal(ops::spatial(own), 1);
  }

  const Graph& graph_;
  const Abilities& abilities_;
  std::vector<const Node*> nodes_;
  std::vector<std::vector<const Node*>> readers_;  ///< Null stands for an output of the graph.
  /// The latest anchor that a value comes from through elementwise nodes alone.
  std::vector<int> lead_;
  std::vector<int> group_of_;
  std::vector<Group> groups_;
};

}  // namespace

bool is_alias(const Graph& graph, const Node& node) {
  if (!is_function(node.op, ops::Fn::cast)) return node.op.is_view();
  const DType from = graph.type(node.inputs[0]).dtype;
  return graph.type(node.output()).dtype == DType::float32 &&
         (is_half(from) || (from == DType::int8 && node.provenance.precision == DType::int8));
}

std::vector<Group> fuse(const Graph& graph, const Abilities& abilities) {
  return Fuser(graph, abilities).run();
}

std::string to_text(const std::vector<Group>& groups) {
  const auto lines = map(groups, [](const Group& group) {
    std::vector<const Node*> nodes = group.prologue;
    if (group.anchor != nullptr) nodes.push_back(group.anchor);
    nodes.insert(nodes.end(), group.epilogue.begin(), group.epilogue.end());
    const auto names = map(nodes, [](const Node* node) {
      const auto* elementwise = node->op.as<ops::Elementwise>();
      return fmt::format("%{} {}", node->output().id,
                         elementwise != nullptr ? enum_name(elementwise->fn) : node->op.name());
    });
    return fmt::format("{}", fmt::join(names, ", "));
  });
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace tensorkiln
