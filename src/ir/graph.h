#pragma once

#include <deque>
#include <optional>
#include <string>

#include "ir/op.h"
#include "ir/origin.h"

namespace tensorkiln {

/// A tensor in a graph.
struct Value {
  int id = -1;

  auto operator<=>(const Value&) const = default;
};

using Values = std::vector<Value>;

/// What a node inherits from the one that it replaces.
struct Provenance {
  /// Indexes the graph's origins; -1 for a node that no call of the user's asked for.
  int origin = -1;
  /// The type in which the node's float32 results may be stored and its products taken. With int8
  /// only the products are; see passes/quantization.h.
  DType precision = DType::float32;
};

struct Node {
  Op op;
  Values inputs;
  Values outputs;
  Provenance provenance;

  Value output() const { return outputs.front(); }
};

/// The source of a value that is known at build time. A named one is a weight of the model, which
/// no pass may assume to keep its value; an unnamed one is a literal.
struct Constant {
  static constexpr std::string_view kName = "constant";
  std::string name;
  DType dtype = DType::float32;
  Ints sizes;

  void fields(auto& field) {
    field("name", name);
    field("dtype", dtype);
    field("sizes", sizes);
  }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
};

/// Stands for values that are not this graph's to compute: a body's parameters while it is being
/// built, or the results of a call that could not be converted. Nothing that runs may read one.
struct Placeholder {
  static constexpr std::string_view kName = "placeholder";
  Types results;

  void fields(auto& field) { field("results", results); }
  Types infer(const Types& inputs) const;
  Tensors evaluate(const Tensors& inputs) const;
};

/// What the model needs of sizes beyond their ranges. It is checked as soon as they are known.
struct Assumption {
  Dim margin;        ///< Must not be negative.
  std::string text;  ///< Completes "the model needs".
  int origin = -1;
};

struct Port {
  std::string name;
  Value value;
  /// For an output: the input that it overwrites, as a model that writes in place does; or -1.
  int overwrites = -1;
};

/// Marks a value that the framework has too, so that the two can be compared. It follows the value
/// through the passes, and does not keep it alive.
struct Label {
  std::string name;  ///< Unlike any other label's.
  Value value;
  int origin = -1;  ///< The call whose result it is.
};

/// A model as nodes in execution order. Nodes are only appended; a pass builds a new graph.
///
/// Folding a constant attaches data to its value and leaves the nodes that computed it. They never
/// run, and are the recipe from the model's named weights.
class Graph {
 public:
  std::vector<Symbol> symbols;
  Origins origins;
  std::vector<Assumption> assumptions;
  std::vector<Port> outputs;
  std::vector<Label> labels;

  /// The name must be new.
  Dim add_symbol(std::string name, std::int64_t min, std::int64_t max, std::int64_t opt);
  Value add_input(std::string name, Type type);
  /// Appends a node. Throws InputError if the operator's shape rule refuses the inputs.
  const Node& add(Op op, Values inputs, Provenance provenance = {});
  /// Attaches the elements of a constant value, or drops them. A float32 value may be held in a
  /// half type, or in int8.
  void set_data(Value value, std::optional<Tensor> data);
  /// Puts a placeholder in the place of a run-time node that has moved into a body.
  void vacate(const Node& node);

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::deque<Node>& nodes() const { return nodes_; }
  int value_count() const { return static_cast<int>(values_.size()); }

  const Type& type(Value value) const { return info(value).type; }
  /// Null for an input.
  const Node* producer(Value value) const;
  /// Whether the value depends on no input and no symbol.
  bool is_constant(Value value) const { return info(value).constant; }
  bool is_constant(const Node& node) const { return is_constant(node.output()); }
  /// Null unless the value is a constant that has been folded.
  const Tensor* data(Value value) const;
  /// The number that fills the value, if it is a literal and holds only that number.
  std::optional<double> literal(Value value) const;

  /// By value id, how many operands and outputs name it.
  std::vector<int> use_counts() const;
  /// Every symbol at the value that the engine is tuned for.
  Bindings tuned_bindings() const;

 private:
  struct ValueInfo {
    Type type;
    int producer = -1;
    bool constant = false;
    bool learned = false;  ///< It depends on a named weight.
    std::optional<Tensor> data = {};
  };

  const ValueInfo& info(Value value) const;

  std::vector<Port> inputs_;
  std::deque<Node> nodes_;  // Deques, so that references outlive later additions.
  std::deque<ValueInfo> values_;
};

/// Checks what construction cannot: the ports, the symbols and the constants' data.
/// Throws InputError.
void verify(const Graph& graph);

/// The graph for people to read. The recipes of folded constants are left out.
std::string to_text(const Graph& graph);

/// Runs the operators' reference evaluations one by one. The graph must have no barrier.
Tensors evaluate(const Graph& graph, const Tensors& inputs, const Bindings& bindings = {});

}  // namespace tensorkiln
