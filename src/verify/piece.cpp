#include "verify/piece.h"

#include <map>
#include <set>

#include "ops/control.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "verify/bindings.h"

namespace tensorkiln::verification {

Piece::Piece(const Graph& graph, Value result, const Known& known, Bindings bindings)
    : graph_(graph), result_(result), bindings_(std::move(bindings)) {
  std::set<Value> reached{result};
  std::map<Value, const Node*> producers;
  for (Values pending{result}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    const Node* node = graph.producer(value);
    if (node == nullptr || (known(value) != nullptr && !graph.is_constant(value))) {
      sources_.push_back(value);
      continue;
    }
    producers[node->output()] = node;
    if (graph.data(value) != nullptr) continue;
    std::copy_if(node->inputs.begin(), node->inputs.end(), std::back_inserter(pending),
                 [&](Value input) { return reached.insert(input).second; });
  }
  for (const auto& [value, node] : producers) {
    (graph.is_constant(value) ? constants_ : nodes_).push_back(node);
  }
  std::sort(sources_.begin(), sources_.end());
  for (const Value source : sources_) {
    inputs_.push_back(*known(source));
    bind_sizes(graph.type(source), inputs_.back().sizes, bindings_);
  }
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    const DType dtype = graph.type(sources_[i]).dtype;
    if (inputs_[i].dtype != dtype) inputs_[i] = inputs_[i].clone(dtype);
  }
}

bool Piece::computes(Value value) const {
  return any_of(nodes_, [&](const Node* node) { return contains(node->outputs, value); });
}

bool Piece::has_barrier() const {
  return any_of(nodes_, [](const Node* node) { return node->op.is_barrier(); });
}

bool Piece::quantizes() const {
  return any_of(nodes_, [](const Node* node) { return node->op.is<ops::Dequantize>(); });
}

Ints Piece::origins() const {
  Ints origins;
  for (const Node* node : nodes_) {
    const int origin = node->provenance.origin;
    if (origin >= 0 && !contains(origins, origin)) origins.push_back(origin);
  }
  return origins;
}

DType Piece::precision() const {
  DType coarsest = DType::float32;
  const auto include = [&](Value value) {
    coarsest = coarser(coarsest, graph_.type(value).dtype);
    const Node* node = graph_.producer(value);
    if (node != nullptr) coarsest = coarser(coarsest, node->provenance.precision);
  };
  include(result_);
  for (const Value source : sources_) include(source);
  for (const Node* node : nodes_) include(node->output());
  return coarsest;
}

std::int64_t Piece::elements(Value value) const {
  const Dim count = graph_.type(value).elements();
  return count.is_bound(bindings_) ? count.at(bindings_) : count.opt();
}

std::int64_t Piece::terms(const Node& node) const {
  const auto size = [&](Value value, std::int64_t axis) {
    const Dim& dim = graph_.type(value).shape[axis];
    return dim.is_bound(bindings_) ? dim.at(bindings_) : dim.opt();
  };
  if (node.op.is<ops::MatMul>())
    return size(node.inputs[0], graph_.type(node.inputs[0]).rank() - 1);
  if (node.op.is<ops::Conv>()) {
    return elements(node.inputs[1]) / std::max<std::int64_t>(size(node.inputs[1], 0), 1);
  }
  if (!node.op.is<ops::Reduce>() && !node.op.is<ops::Pool>()) return 1;
  return elements(node.inputs[0]) / std::max<std::int64_t>(elements(node.output()), 1);
}

std::int64_t Piece::longest_sum() const {
  std::int64_t longest = 1;
  for (const Node* node : nodes_) longest = std::max(longest, terms(*node));
  return longest;
}

double Piece::work() const {
  double sum = 0;
  for (const Node* node : nodes_) {
    sum += static_cast<double>(elements(node->output())) * static_cast<double>(terms(*node));
  }
  return sum;
}

std::optional<Graph> Piece::extract() const {
  Graph piece;
  piece.origins = graph_.origins;
  std::map<Value, Value> inner;
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    const Shape& shape = graph_.type(sources_[i]).shape;
    if (!is_bound(shape, bindings_) || sizes_at(shape, bindings_) != inputs_[i].sizes) return {};
    inner[sources_[i]] = piece.add_input(fmt::format("input{}", i), inputs_[i].type());
  }
  for (const auto* nodes : {&constants_, &nodes_}) {
    for (const Node* node : *nodes) {
      const Value old = node->output();
      if (const Tensor* data = graph_.data(old)) {
        const std::string name = graph_.literal(old) ? "" : fmt::format("weight{}", old.id);
        inner[old] = piece.add(Constant{name, graph_.type(old).dtype, data->sizes}, {}).output();
        piece.set_data(inner[old], *data);
        continue;
      }
      const bool has_open_bodies = !node->op.bodies().empty() && !graph_.symbols.empty();
      if (has_open_bodies || node->op.is<ops::Measure>() ||
          !is_bound(node->op.sizes(), bindings_) ||
          (node->op.is_barrier() && !node->op.is_static())) {
        return {};
      }
      const Values inputs = map(node->inputs, [&](Value input) { return inner.at(input); });
      const Node& added = piece.add(node->op.at(bindings_), inputs, node->provenance);
      for (std::size_t i = 0; i < added.outputs.size(); ++i) {
        inner.emplace(node->outputs[i], added.outputs[i]);
      }
    }
  }
  piece.outputs.push_back({"output", inner.at(result_)});
  return piece;
}

DType coarser(DType a, DType b) {
  if (a == DType::bfloat16 || b == DType::bfloat16) return DType::bfloat16;
  return a == DType::float16 || b == DType::float16 ? DType::float16 : DType::float32;
}

}  // namespace tensorkiln::verification
