#pragma once

#include <functional>
#include <map>
#include <set>

#include "ir/graph.h"

namespace tensorkiln::tensorrt {

/// Whether the node goes with each of its readers, and so belongs to no one partition. TensorRT
/// must see a quantized layer together with the nodes that quantize its operands.
bool follows_readers(const Node& node);

/// The run-time values that the node reads, be it through nodes that follow it.
Values operands_of(const Graph& graph, const Node& node);

/// The symbols that the node's attributes, bodies, operands and results mention.
std::set<std::int64_t> symbols_of(const Graph& graph, const Node& node);

/// Copies some nodes of a graph into another, with the constants and followers that they read.
class Copier {
 public:
  Copier(const Graph& from, Graph& to) : from_(from), to_(to) {}

  void bind(Value old, Value value) { values_[old] = value; }
  bool has(Value old) const { return values_.contains(old); }
  Value read(Value old);
  void copy(const Node& node);

  /// What a copy gets in place of its node's provenance.
  std::function<Provenance(Provenance)> inherit = std::identity();

 private:
  const Graph& from_;
  Graph& to_;
  std::map<Value, Value> values_;
};

}  // namespace tensorkiln::tensorrt
