#include "compiler/stages.h"

#include <map>
#include <set>

#include "compiler/bounds.h"
#include "compiler/levels.h"
#include "ops/control.h"
#include "ops/external.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

using LabelPlaces = std::multimap<Value, const Label*>;

/// Whether a stretch does better to compute the node again than to be handed its result.
bool is_free(const Graph& graph, const Node& node) {
  return node.op.is_view() ||
         (is_function(node.op, ops::Fn::cast) &&
          bytes_of(graph.type(node.inputs[0]).dtype) <= bytes_of(graph.type(node.output()).dtype));
}

Value copy_constant(const Graph& from, Value value, Graph& to) {
  const Type& type = from.type(value);
  const std::string name = from.literal(value) ? "" : fmt::format("outer{}", value.id);
  const Value copy = to.add(Constant{name, type.dtype, static_sizes(type.shape)}, {}).output();
  to.set_data(copy, *from.data(value));
  return copy;
}

class Stager {
 public:
  Stager(const Graph& whole, const std::function<Plan(Graph)>& plan, const Log& log)
      : whole_(whole), plan_(plan), log_(log) {}

  Routines run() {
    const bool has_barrier =
        any_of(whole_.nodes(), [](const Node& n) { return n.op.is_barrier(); });
    routines_.is_one_stretch = !has_barrier;
    if (routines_.is_one_stretch) {
      const Levels checked(whole_, with_inputs(whole_, {}));
      routines_.main = outline_of(whole_);
      assume_bounds(whole_, routines_.main.assumptions);
      const Routine& main = routines_.main;
      routines_.main.stages.push_back(
          {.inputs = main.inputs, .outputs = main.outputs, .plan = add_plan(whole_), .bodies = {}});
    } else {
      routines_.main = cut(whole_, {});
    }
    if (routines_.plans.empty()) add_plan(empty_graph());
    return std::move(routines_);
  }

 private:
  static SymbolSet with_inputs(const Graph& graph, SymbolSet known) {
    for (const Port& input : graph.inputs()) {
      for (const std::int64_t id : readable_symbols(graph.type(input.value))) known.insert(id);
    }
    SymbolSet used;
    for (const Port& input : graph.inputs()) insert_symbols(graph.type(input.value).shape, used);
    for (const std::int64_t id : used) {
      TK_RULE(known.contains(id), "no input's shape gives the size '{}'",
              graph.symbols.at(id).name);
    }
    return known;
  }

  static Routine outline_of(const Graph& graph) {
    const auto value_of = [](const Port& port) { return port.value; };
    return {map(iota(0, graph.value_count()),
                [&](std::int64_t id) { return graph.type({static_cast<int>(id)}); }),
            map(graph.inputs(), value_of), map(graph.outputs, value_of), graph.assumptions};
  }

  Graph empty_graph() const {
    Graph graph;
    graph.symbols = whole_.symbols;
    graph.origins = whole_.origins;
    return graph;
  }

  int add_plan(Graph graph) {
    routines_.plans.push_back(plan_(std::move(graph)));
    return static_cast<int>(routines_.plans.size()) - 1;
  }

  Routine cut(const Graph& graph, const SymbolSet& outer) {
    const SymbolSet on_entry = with_inputs(graph, outer);
    const Levels levels(graph, on_entry);
    // Backwards, so that each stretch knows which of its values are read later.
    std::set<Value> wanted;
    for (const Port& output : graph.outputs) wanted.insert(output.value);
    std::vector<std::vector<const Node*>> stretches(levels.last + 1);
    for (int level = levels.last; level >= 0; --level) {
      for (const Node* node : levels.barriers[level]) {
        wanted.insert(node->inputs.begin(), node->inputs.end());
      }
      stretches[level] = gather_stretch(graph, levels, level, wanted);
    }

    LabelPlaces labels;
    for (const Label& label : graph.labels) labels.emplace(label.value, &label);
    Routine routine = outline_of(graph);
    assume_bounds(graph, routine.assumptions);
    for (int level = 0; level <= levels.last; ++level) {
      const auto is_handed_on = [&](const Node& node) {
        return levels.of(node) == level && wanted.contains(node.output());
      };
      if (!stretches[level].empty()) {
        routine.stages.push_back(stretch(graph, labels, stretches[level], is_handed_on));
      }
      SymbolSet known = on_entry;
      for (const auto& [id, first] : levels.of_symbol) {
        if (first <= level) known.insert(id);
      }
      for (const Node* node : levels.barriers[level]) {
        routine.stages.push_back(barrier(graph, *node, known));
      }
    }
    note_lifetimes(graph, routine);
    return routine;
  }

  /// The nodes that a level's stretch runs. What it reads from earlier ones joins `wanted`.
  static std::vector<const Node*> gather_stretch(const Graph& graph, const Levels& levels,
                                                 int level, std::set<Value>& wanted) {
    std::vector<const Node*> nodes;
    std::set<Value> read;
    for (const Node* node : levels.kernels[level]) {
      if (wanted.contains(node->output())) read.insert(node->output());
    }
    // Latest first, since a node only reads what comes before it.
    while (!read.empty()) {
      const Value result = read.extract(std::prev(read.end())).value();
      const Node* node = graph.producer(result);
      if (node == nullptr || node->op.is_barrier() || graph.is_constant(*node)) continue;
      if (levels.of(*node) == level || is_free(graph, *node)) {
        nodes.push_back(node);
        read.insert(node->inputs.begin(), node->inputs.end());
      } else {
        wanted.insert(result);
      }
    }
    std::reverse(nodes.begin(), nodes.end());
    return nodes;
  }

  Stage stretch(const Graph& graph, const LabelPlaces& labels,
                const std::vector<const Node*>& nodes,
                const std::function<bool(const Node&)>& is_handed_on) {
    Stage stage;
    Graph part = empty_graph();
    SymbolSet symbols;
    std::set<int> origins;
    std::map<Value, Value> inner;
    const auto read = [&](Value value) {
      if (const auto found = inner.find(value); found != inner.end()) return found->second;
      if (graph.is_constant(value)) return inner[value] = copy_constant(graph, value, part);
      stage.inputs.push_back(value);
      insert_symbols(graph.type(value).shape, symbols);
      return inner[value] = part.add_input(fmt::format("in{}", value.id), graph.type(value));
    };
    for (const Node* node : nodes) {
      TK_RULE(!node->op.is<Placeholder>(), "%{} is never computed", node->output().id);
      const Value result = part.add(node->op, map(node->inputs, read), node->provenance).output();
      inner[node->output()] = result;
      symbols.merge(symbols_of(*node));
      const int origin = node->provenance.origin;
      if (origin >= 0 && origins.insert(origin).second) stage.origins.push_back(origin);
      if (!is_handed_on(*node)) continue;
      stage.outputs.push_back(node->output());
      part.outputs.push_back({fmt::format("out{}", node->output().id), result});
    }
    for (const auto& [outer, own] : inner) {
      if (part.producer(own) == nullptr) continue;
      for (auto [place, end] = labels.equal_range(outer); place != end; ++place) {
        // A view may be computed again in a later stretch, and is labelled in the first.
        const Label& label = *place->second;
        if (placed_labels_.insert(label.name).second) {
          part.labels.push_back({label.name, own, label.origin});
        }
      }
    }
    stage.symbols = {symbols.begin(), symbols.end()};
    stage.plan = add_plan(std::move(part));
    return stage;
  }

  Stage barrier(const Graph& graph, const Node& node, const SymbolSet& known) {
    Stage stage{.inputs = node.inputs, .outputs = node.outputs, .barrier = node.op, .bodies = {}};
    if (node.provenance.origin >= 0) stage.origins = {node.provenance.origin};
    if (const auto* foreign = node.op.as<ops::Foreign>()) stage.origins = foreign->origins;
    TK_RULE(all_of(stage.origins,
                   [&](std::int64_t id) { return id >= 0 && id < std::ssize(whole_.origins); }),
            "%{} has no such origin", node.output().id);
    if (node.op.is<ops::Custom>() || node.op.is<ops::Foreign>()) {
      stage.external = static_cast<int>(routines_.externals.size());
      routines_.externals.push_back(node.op);
    }
    if (node.op.bodies().empty()) return stage;

    // Captured constants move into the bodies, whose kernels can then fold and pack them.
    const auto* loop = node.op.as<ops::Loop>();
    const std::int64_t own = loop != nullptr ? loop->carried + loop->sliced : 1;
    stage.inputs.resize(own);
    auto next = node.inputs.begin() + own;
    for (const Body& body : node.op.bodies()) {
      std::vector<std::optional<Value>> constants(loop != nullptr ? own : 0);
      for (; constants.size() < body->inputs().size(); ++next) {
        constants.push_back(graph.is_constant(*next) ? std::optional(*next) : std::nullopt);
        if (!constants.back()) stage.inputs.push_back(*next);
      }
      stage.bodies.push_back(cut(simplify(with_constants(*body, graph, constants), log_), known));
    }
    return stage;
  }

  /// The body, with some of its inputs replaced by constants of the graph around it.
  Graph with_constants(const Graph& body, const Graph& outer,
                       const std::vector<std::optional<Value>>& constants) const {
    Graph result = empty_graph();
    result.assumptions = body.assumptions;
    Values inner(body.value_count());
    for (std::size_t i = 0; i < constants.size(); ++i) {
      const Port& input = body.inputs()[i];
      inner[input.value.id] = constants[i] ? copy_constant(outer, *constants[i], result)
                                           : result.add_input(input.name, body.type(input.value));
    }
    const auto read = [&](Value value) { return inner[value.id]; };
    for (const Node& node : body.nodes()) {
      const Node& copy = result.add(node.op, map(node.inputs, read), node.provenance);
      for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        inner[node.outputs[i].id] = copy.outputs[i];
        if (const Tensor* data = body.data(node.outputs[i]))
          result.set_data(copy.outputs[i], *data);
      }
    }
    for (const Port& output : body.outputs)
      result.outputs.push_back({output.name, read(output.value)});
    return result;
  }

  void note_lifetimes(const Graph& graph, Routine& routine) {
    std::set<Value> seen;
    const auto is_last_use = [&](Value value) {
      if (!seen.insert(value).second) return false;
      if (!graph.is_constant(value)) return true;
      routine.constants.emplace_back(value, static_cast<int>(routines_.constants.size()));
      routines_.constants.push_back(graph.data(value)->dense(graph.type(value).dtype));
      return false;
    };
    for (const Value output : routine.outputs) is_last_use(output);
    for (auto stage = routine.stages.rbegin(); stage != routine.stages.rend(); ++stage) {
      for (const Values* values : {&stage->outputs, &stage->inputs}) {
        std::copy_if(values->begin(), values->end(), std::back_inserter(stage->finished),
                     is_last_use);
      }
    }
  }

  const Graph& whole_;
  const std::function<Plan(Graph)>& plan_;
  const Log& log_;
  Routines routines_;
  std::set<std::string> placed_labels_;
};

}  // namespace

Routines make_routines(const Graph& graph, const std::function<Plan(Graph)>& plan, const Log& log) {
  return Stager(graph, plan, log).run();
}

}  // namespace tensorkiln
