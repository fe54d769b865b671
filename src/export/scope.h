#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "export/export.h"

namespace tensorkiln::onnx_export {

using frontends::onnx::StoredAttributes;
using frontends::onnx::StoredGraph;

/// A value in the file.
struct Wire {
  std::string name;
  DType dtype = DType::float32;
};
using Wires = std::vector<Wire>;

/// What a model's graph and all of its bodies share.
struct Document {
  const Dialect& dialect;
  std::map<std::string, frontends::onnx::StoredTensor> initializers = {};
  std::map<std::string, Wire> literals = {};
  std::set<std::string> names = {};
  Notes notes = {};

  std::string new_name(const std::string& stem);
};

/// One ONNX graph while it is written: the model's, or a body. Emitters may add nodes that nothing
/// comes to read, as those are dropped at the end.
class Scope {
 public:
  Scope(Document& document, const Graph& graph);
  /// For a body, which reads the values of `outer` by their names.
  Scope(Scope& outer, const Graph& body);

  const Graph& graph() const { return graph_; }
  const Dialect& dialect() const { return document_.dialect; }
  std::int64_t opset() const { return dialect().opset; }
  void need(std::int64_t since, std::string_view what) const;

  /// Declares an input of the ONNX graph.
  Wire add_input(const std::string& name, const Type& type);
  void bind(Value value, const Wire& wire);
  /// Makes a body's input stand for a value of the outer graph.
  void capture(Value input, Value outer);
  /// Runs the emitters of all nodes.
  void write_nodes();
  void add_output(const std::string& name, const Wire& wire, const Type& type);
  std::string new_name(const std::string& stem) { return document_.new_name(stem); }
  StoredGraph finish();

  Wire in(Value value);
  /// The half-typed wire of which this one is a widened copy, or null.
  const Wire* before_widening(const Wire& x) const;
  const Shape& shape(Value value) const { return graph_.type(value).shape; }
  /// Null unless the value is a constant, here or outside.
  const Tensor* data(Value value) const;
  std::optional<double> literal(Value value) const;
  bool is_used_once(Value value) const { return uses_[value.id] == 1; }
  /// A constant value, stored in another type or arrangement.
  Wire weight(Value value, const Tensor& elements);

  /// Adds a node. Its result has the type of its first input, unless another is given.
  Wire op(const std::string& type, const Wires& inputs, StoredAttributes attributes = {},
          std::optional<DType> dtype = {});
  Wires op_with_results(const std::string& type, const Wires& inputs, StoredAttributes attributes,
                        const std::vector<DType>& dtypes);
  Wire cast(const Wire& x, DType to);
  Wire number(double value, DType dtype);
  Wire integers(const Ints& values);

  // In sizes.cpp.

  /// As int64 [1].
  Wire size(const Dim& dim);
  Wire sizes(const Shape& dims);
  /// Notes that `wire`, an int64 [1], holds `dim`.
  void learn(const Dim& dim, const Wire& wire);
  Wire reshape(const Wire& x, const Shape& from, const Shape& to);
  Wire expand(const Wire& x, const Shape& from, const Shape& to);

 private:
  std::optional<Wire> known_size(const Dim& dim) const;
  void learn_shape(const Wire& x, const Shape& dims);
  void write_node(const Node& node);
  Wire in_own_type(Value value);
  int outermost_origin() const;

  Document& document_;
  const Graph& graph_;
  Scope* outer_ = nullptr;
  std::vector<int> uses_;
  StoredGraph stored_;
  std::map<Value, Wire> wires_;
  std::map<Value, Value> captured_;
  std::map<std::string, Wire> sizes_;  ///< By their text.
  const Origin* origin_ = nullptr;     ///< Of the node at hand.
  std::map<std::string, Wire> widened_;
  std::optional<DType> half_;  ///< In which the node at hand reads its float32 operands.
};

/// Its results are cast to the node's types.
using Emitter = std::function<Wires(Scope&, const Node&)>;

/// By the name of the operator or the elementwise function, and by "opset".
Registry<Emitter>& emitters();

template <class Function>
void define(std::string_view name, std::string_view opsets, Function function) {
  emitters().add(std::string(name),
                 [function](Scope& s, const Node& n) { return Wires{function(s, n)}; },
                 {.versions = {{"opset", VersionRange(opsets)}}});
}

/// In a type that arithmetic takes at every opset: small integers and booleans are widened, and
/// uint64 wraps.
Wire carried(Scope& s, const Wire& x);
/// The same where the order of the values matters.
Wire ordered(Scope& s, const Wire& x);
Wire less(Scope& s, const Wire& a, const Wire& b);
Wire where(Scope& s, const Wire& condition, const Wire& a, const Wire& b);
Wire minimum(Scope& s, const Wire& a, const Wire& b);
Wire is_nan(Scope& s, const Wire& x);
Wire reduce(Scope& s, const std::string& type, const Wire& x, const Ints& axes);

/// One ONNX operator for an addition or a multiplication and the nodes that lead to it, such as
/// a convolution with its bias.
std::optional<Wire> write_layer(Scope& s, const Node& last);

/// Whether the node can work in its half precision, on operands that are at hand in that type.
bool stays_in_half(Scope& s, const Node& node);

/// The axes that the indices of a gather along `axis` span, if it is a lookup as ONNX's Gather
/// does.
std::optional<Ints> lookup_axes(const Shape& source, const Shape& indices, std::int64_t axis);

/// Rewrites what no ONNX operator does in the operators that have an emitter.
Graph spell_for_onnx(const Graph& graph, const Dialect& dialect);

}  // namespace tensorkiln::onnx_export
