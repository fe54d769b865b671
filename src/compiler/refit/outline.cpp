#include "compiler/refit/outline.h"

#include <string>

#include "support/hash.h"

namespace tensorkiln::refit {
namespace {

std::string short_digest(const std::string& text) { return fmt::format("{:016x}", checksum(text)); }

/// A body's own text would name the file that it came from.
std::string text_of(const Op& op) {
  const std::vector<Body> bodies = op.bodies();
  if (bodies.empty()) return op.text();
  std::string text = op.with_bodies([](const Graph&) { return Graph(); }).text();
  for (const Body& body : bodies) {
    for (const Link& link : outline_of(*body)) text += link.digest;
  }
  return text;
}

class Outliner {
 public:
  explicit Outliner(const Graph& graph) : graph_(graph), names_(graph.value_count()) {}

  std::vector<Link> run() {
    std::string interface;
    for (const Port& input : graph_.inputs()) {
      const Type& type = graph_.type(input.value);
      interface += fmt::format("{} {} ", input.name, type.text());
      for (const Dim& size : type.shape) {
        interface += fmt::format("{}..{} ", size.bounds().min, size.bounds().max);
      }
      name_result(input.value);
    }
    add(interface, {}, -1);
    for (const Node& node : graph_.nodes()) {
      if (const auto* source = node.op.as<Constant>()) {
        const Tensor& data = *graph_.data(node.output());
        names_[node.output().id] = source->name.empty() ? digest_of(data) : data.type().text();
        continue;
      }
      add(fmt::format("{} {}", text_of(node.op), node.provenance.precision), node.inputs,
          node.provenance.origin);
      for (const Value output : node.outputs) name_result(output);
    }
    const auto margins =
        map(graph_.assumptions, [](const auto& each) { return each.margin.text(); });
    add(fmt::format("{}", margins), map(graph_.outputs, std::mem_fn(&Port::value)), -1);
    return std::move(links_);
  }

 private:
  /// Constants get no number, since files differ in which of them they share.
  void name_result(Value value) { names_[value.id] = fmt::format("%{}", results_++); }

  void add(std::string text, const Values& operands, int origin) {
    Names weights;
    for (const Value operand : operands) {
      text += " " + names_[operand.id];
      const Node* producer = graph_.producer(operand);
      const auto* source = producer != nullptr ? producer->op.as<Constant>() : nullptr;
      if (source != nullptr && !source->name.empty()) weights.push_back(source->name);
    }
    links_.push_back({short_digest(text), origin, std::move(weights)});
  }

  const Graph& graph_;
  Names names_;  ///< By value.
  int results_ = 0;
  std::vector<Link> links_;
};

Names unread_weights(const Graph& imported) {
  const std::vector<int> uses = imported.use_counts();
  Names names;
  for (const Node& node : imported.nodes()) {
    const auto* source = node.op.as<Constant>();
    if (source != nullptr && !source->name.empty() && uses[node.output().id] == 0) {
      names.push_back(source->name);
    }
  }
  return names;
}

}  // namespace

std::vector<Link> outline_of(const Graph& imported) { return Outliner(imported).run(); }

std::string describe_file(Kind kind, const Graph& imported,
                          const frontends::ImportOptions& import) {
  return encode({.kind = kind,
                 .import = {.shapes = import.shapes,
                            .types = import.types,
                            .examples = import.examples,
                            .outputs = import.outputs,
                            .max_batch = import.max_batch},
                 .outline = outline_of(imported),
                 .unread = unread_weights(imported)});
}

}  // namespace tensorkiln::refit
