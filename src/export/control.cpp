// Barriers: bodies, sizes that data gives, and outside code.

#include "ops/control.h"

#include "export/scope.h"
#include "ops/external.h"

namespace tensorkiln::onnx_export {
namespace {

using frontends::onnx::StoredAttribute;

const Type kCondition{DType::boolean, {}};

std::vector<DType> result_types(const Scope& s, const Node& node) {
  return map(node.outputs, [&](Value value) { return s.graph().type(value).dtype; });
}

void add_results(Scope& body) {
  for (const Port& port : body.graph().outputs) {
    body.add_output(body.new_name("result"), body.in(port.value), body.graph().type(port.value));
  }
}

StoredAttribute finished(Scope& body) { return std::make_shared<const StoredGraph>(body.finish()); }

Wires branch(Scope& s, const Node& node) {
  const auto& op = *node.op.as<ops::If>();
  auto next = node.inputs.begin() + 1;
  const auto write = [&](const Graph& graph) {
    Scope body(s, graph);
    for (const Port& port : graph.inputs()) body.capture(port.value, *next++);
    body.write_nodes();
    add_results(body);
    return finished(body);
  };
  if (!all_of(op.results, [](const Type& type) { return is_static(type.shape); })) {
    s.need(11, "a branch whose sizes vary");
  }
  StoredAttributes bodies;
  bodies["then_branch"] = write(*op.then);
  bodies["else_branch"] = write(*op.otherwise);
  return s.op_with_results("If", {s.in(node.inputs[0])}, bodies, result_types(s, node));
}

StoredAttribute loop_body(Scope& s, const Node& node) {
  const auto& op = *node.op.as<ops::Loop>();
  const Graph& graph = *op.body;
  Scope body(s, graph);
  Wire place = body.add_input(s.new_name("trip"), {DType::int64, {}});
  const Wire running = body.add_input(s.new_name("running"), kCondition);
  if (op.reverse) place = body.op("Sub", {s.reshape(s.size(op.trips - 1), {1}, {}), place});
  for (std::int64_t i = 0; i < std::ssize(node.inputs); ++i) {
    const Value input = graph.inputs()[i].value;
    if (i < op.carried) {
      body.bind(input, body.add_input(s.new_name("carried"), graph.type(input)));
    } else if (i < op.carried + op.sliced) {
      body.bind(input, body.op("Gather", {s.in(node.inputs[i]), place}));
    } else {
      body.capture(input, node.inputs[i]);
    }
  }
  body.write_nodes();
  body.add_output(s.new_name("goes_on"), op.conditional ? body.in(graph.outputs[0].value) : running,
                  kCondition);
  add_results(body);
  return finished(body);
}

Wires loop(Scope& s, const Node& node) {
  const auto& op = *node.op.as<ops::Loop>();
  Wires inputs{Wire{}, s.number(1, DType::boolean)};
  if (op.conditional) {
    inputs[1] = s.in(node.inputs[0]);
  } else {
    inputs[0] = s.reshape(s.size(op.trips), {1}, {});
  }
  for (std::int64_t i = 0; i < op.carried; ++i) inputs.push_back(s.in(node.inputs[i]));
  Wires results =
      s.op_with_results("Loop", inputs, {{"body", loop_body(s, node)}}, result_types(s, node));
  for (std::size_t i = op.carried; i < results.size() && op.reverse; ++i) {
    results[i] = s.op("Slice", {results[i], s.integers({-1}), s.size(-1 - op.trips),
                                s.integers({0}), s.integers({-1})});
  }
  return results;
}

Wire measure(Scope& s, const Node& node) {
  s.learn(node.op.as<ops::Measure>()->size, s.reshape(s.in(node.inputs[0]), {}, {1}));
  return s.expand(s.number(0, DType::uint8), {}, s.shape(node.output()));
}

const AtLoad kEmitters([] {
  define(ops::If::kName, ">=9", branch);
  define(ops::Loop::kName, ">=11", loop);
  define(ops::Measure::kName, ">=9", measure);
  define(ops::Custom::kName, ">=9", [](Scope&, const Node& n) -> Wire {
    fail<UnsupportedError>("ONNX has no operator for the custom kernel '{}'",
                           n.op.as<ops::Custom>()->kernel);
  });
  define(ops::Foreign::kName, ">=9", [](Scope& s, const Node& n) -> Wire {
    const auto& op = *n.op.as<ops::Foreign>();
    const auto calls = map(op.origins, [&](std::int64_t id) {
      const Origin& origin = s.graph().origins.at(id);
      return fmt::format("\n  {} at {}", origin.call, origin.place());
    });
    fail<UnsupportedError>("the engine leaves these calls to {}:{}", op.runtime,
                           fmt::join(calls, ""));
  });
});

}  // namespace
}  // namespace tensorkiln::onnx_export
