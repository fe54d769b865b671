#include "targets/tensorrt/copier.h"

#include "export/export.h"
#include "ops/quantize.h"

namespace tensorkiln::tensorrt {

bool follows_readers(const Node& node) {
  return node.op.is<ops::Quantize>() || node.op.is<ops::Dequantize>();
}

Values operands_of(const Graph& graph, const Node& node) {
  Values operands;
  for (const Value input : node.inputs) {
    if (graph.is_constant(input)) continue;
    const Node* producer = graph.producer(input);
    const bool follows = producer != nullptr && follows_readers(*producer);
    for (const Value each : follows ? operands_of(graph, *producer) : Values{input}) {
      operands.push_back(each);
    }
  }
  return operands;
}

std::set<std::int64_t> symbols_of(const Graph& graph, const Node& node) {
  std::set<std::int64_t> symbols;
  const auto insert = [&](const Shape& shape) {
    for (const Dim& size : shape) {
      for (const std::int64_t id : size.symbols()) symbols.insert(id);
    }
  };
  insert(node.op.sizes());
  for (const Values* values : {&node.inputs, &node.outputs}) {
    for (const Value value : *values) insert(graph.type(value).shape);
  }
  for (const Body& body : node.op.bodies()) {
    for (const Node& inner : body->nodes()) symbols.merge(symbols_of(*body, inner));
  }
  return symbols;
}

Value Copier::read(Value old) {
  if (has(old)) return values_[old];
  if (!from_.is_constant(old)) {
    TK_ASSERT(from_.producer(old) != nullptr && follows_readers(*from_.producer(old)));
    copy(*from_.producer(old));
    return values_[old];
  }
  const Type& type = from_.type(old);
  const std::string name = from_.literal(old) ? "" : onnx_export::weight_name(from_, old);
  const Value value = to_.add(Constant{name, type.dtype, static_sizes(type.shape)}, {}).output();
  to_.set_data(value, *from_.data(old));
  return values_[old] = value;
}

void Copier::copy(const Node& node) {
  Values inputs = map(node.inputs, [&](Value input) { return read(input); });
  const Node& added = to_.add(node.op, std::move(inputs), inherit(node.provenance));
  for (std::size_t i = 0; i < node.outputs.size(); ++i) bind(node.outputs[i], added.outputs[i]);
}

}  // namespace tensorkiln::tensorrt
