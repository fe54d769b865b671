#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

/// The half type that the node computes in, or float32. A converter that widens its operands by
/// itself says so in the provenance.
DType own_precision(const Graph& graph, const Node& node) {
  const DType result = graph.type(node.output()).dtype;
  return is_half(result) ? result : node.provenance.precision;
}

/// Whether the model itself asks for a wider value to be rounded to a half type.
bool is_rounding(const Graph& graph, const Node& cast) {
  const DType from = graph.type(cast.inputs[0]).dtype;
  const DType to = graph.type(cast.output()).dtype;
  const Node* producer = graph.producer(cast.inputs[0]);
  const bool widened =
      from == DType::float32 && producer != nullptr && own_precision(graph, *producer) == to;
  return is_half(to) && !widened;
}

bool computes_in_half(const Graph& graph) {
  return any_of(graph.nodes(), [&](const Node& node) {
    return (is_half(graph.type(node.output()).dtype) && !is_function(node.op, ops::Fn::cast)) ||
           any_of(node.op.bodies(), [](const Body& body) { return computes_in_half(*body); });
  });
}

Graph assign(const Graph& graph, std::optional<DType> precision, const Pins& pins, bool has_half) {
  return rewrite(graph, [&](Rewriter& builder, const Node& node) -> std::optional<Value> {
    if (node.op.is<Constant>()) return std::nullopt;
    const Node& old = *graph.producer(node.output());
    const DType own = own_precision(graph, old);
    const DType chosen = precision && (is_half(own) || !has_half) ? *precision : own;
    const auto pin = pins.find(node.provenance.origin);
    builder.provenance.precision = pin != pins.end() ? pin->second : chosen;

    if (node.op.is_barrier()) {
      // Like the model itself, it keeps the types at its borders.
      Values inputs = node.inputs;
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        inputs[i] = builder.cast(inputs[i], graph.type(old.inputs[i]).dtype);
      }
      const auto assign_body = [&](const Graph& body) {
        return assign(remove_dead_code(body), precision, pins, has_half);
      };
      return builder.all(builder.emit_all(node.op.with_bodies(assign_body), inputs));
    }
    const DType result = graph.type(node.output()).dtype;
    if (is_function(node.op, ops::Fn::cast)) {
      const DType to = is_rounding(graph, old) ? result : compute_type(result);
      return builder.widen(builder.cast(node.inputs[0], to));
    }
    // Inputs and weights keep their types, and are widened where they are read.
    const Values inputs = map(node.inputs, [&](Value input) { return builder.widen(input); });
    const auto* elementwise = node.op.as<ops::Elementwise>();
    if (elementwise == nullptr) return builder.emit(node.op, inputs);
    return builder.emit(ops::Elementwise{elementwise->fn, compute_type(result)}, inputs);
  });
}

}  // namespace

Graph assign_precision(const Graph& graph, std::optional<DType> precision, const Pins& pins) {
  // A half model's own float32 stretches are there because half would overflow in them.
  return assign(graph, precision, pins, computes_in_half(graph));
}

}  // namespace tensorkiln
