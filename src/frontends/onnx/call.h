#pragma once

#include "frontends/onnx/model.h"
#include "frontends/onnx/sizes.h"

namespace tensorkiln::frontends::onnx {

/// What a name in the model stands for: a tensor, a sequence of a fixed length, or nothing.
struct Operand {
  MaybeValue tensor = {};
  std::optional<Values> sequence = {};
  /// The type that the tensor's own stands in for, if that is narrow.
  std::optional<Element> narrow = {};

  bool is_absent() const { return !tensor && !sequence; }
};

using Operands = std::vector<Operand>;

inline Operands operands_of(const Values& values) {
  return map(values, [](Value value) { return Operand{value}; });
}

/// The leading outputs of a node. One that the node does not ask for may be absent.
struct Results {
  // NOLINTBEGIN(google-explicit-constructor)
  Results(Value value) : operands{{value}} {}
  Results(const Values& values) : operands(operands_of(values)) {}
  Results(Operand operand) : operands{std::move(operand)} {}
  Results(Operands all) : operands(std::move(all)) {}
  // NOLINTEND(google-explicit-constructor)

  Operands operands;
};

/// An operand must be known when the engine is built, and is not.
struct NotFixed : UnsupportedError {
  NotFixed(const std::string& message, Value operand) : UnsupportedError(message), value(operand) {}

  Value value;
};

/// Where a node lies in the model, for the converters that need more than its operands.
class Surroundings {
 public:
  virtual ~Surroundings() = default;

  /// Adds the nodes of one of the node's graphs, which may read the names around the node.
  virtual Operands run(const StoredGraph& graph, const Operands& inputs) = 0;
  virtual Operand constant(const StoredTensor& tensor, const std::string& name) = 0;
  /// What the file says of a value. That may be nothing, and may be wrong.
  virtual const Declaration* declaration(const std::string& name) const = 0;
  /// Where ONNX's reference and its runtimes read an operator differently, such a file means what
  /// PyTorch computes.
  virtual bool is_from_pytorch() const = 0;
};

/// What a converter knows of one node. It notes which inputs and attributes were read, so that none
/// can be forgotten. A getter throws InputError if what it names is absent or of another kind.
class Call {
 public:
  Call(Builder& builder, Sizes& all_sizes, Surroundings& around, const StoredNode& stored,
       std::map<std::string_view, const StoredAttribute*> attributes, Operands inputs,
       std::int64_t version);

  Sizes& sizes;
  Surroundings& surroundings;
  const StoredNode& node;
  const std::int64_t opset;

  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(node.outputs.size()); }
  bool wants(int output) const { return output < output_count() && !node.outputs[output].empty(); }
  /// The sizes that the file states for the first output, or none. They only serve for tuning.
  Ints likely_sizes() const;

  bool has(int input) const { return input < input_count() && !inputs_[input].is_absent(); }
  const Operand& any(int input);
  Value tensor(int input);
  /// The tensor inputs from `first` on.
  Values tensors(int first = 0);
  const Values& sequence(int input);
  /// A tensor in the type that it is computed in. If the first one that is read so has a half type,
  /// the float32 results are given that type.
  Value operand(int input);
  Value operand(int input, DType dtype) { return b_.cast(tensor(input), dtype); }
  MaybeValue optional_operand(int input, DType dtype);
  /// As an int64 of rank 0.
  Value scalar(int input) { return b_.reshape(operand(input, DType::int64), {}); }
  /// Throws NotFixed unless it holds the same whole numbers in every run.
  Ints fixed(int input);
  /// What was an attribute before the opset `since`, and is an input from then on, as int64.
  MaybeValue list(std::string_view attribute, std::int64_t since, int input);

  bool has(std::string_view name) const { return attributes_.contains(name); }
  /// For attributes that cannot change the result.
  void ignore(std::initializer_list<std::string_view> names);
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> otherwise = {});
  bool flag(std::string_view name, bool otherwise = false) { return integer(name, otherwise) != 0; }
  double number(std::string_view name, std::optional<double> otherwise = {});
  std::string text(std::string_view name, std::optional<std::string> otherwise = {});
  /// The text, which must be one of the choices; the first is the default.
  std::string choice(std::string_view name, const Names& choices);
  Ints integers(std::string_view name, std::optional<Ints> otherwise = {});
  std::vector<double> numbers(std::string_view name);  ///< Empty if absent.
  Names texts(std::string_view name);                  ///< Empty if absent.
  const StoredTensor& stored(std::string_view name);
  const StoredGraph& graph(std::string_view name);
  /// The type that an attribute numbers.
  DType type(std::string_view name, std::optional<DType> otherwise = {});

  /// Gives the results their half type, and throws UnsupportedError if anything was not read.
  Operands finish(Results results);

 private:
  template <class T>
  const T* find(std::string_view name, std::string_view kind, bool is_required);

  Builder& b_;
  std::map<std::string_view, const StoredAttribute*> attributes_;
  Operands inputs_;
  std::set<std::string_view> read_attributes_;
  std::set<int> read_inputs_;
  std::optional<DType> stored_type_;
};

using Converter = std::function<Results(Builder&, Call&)>;

Registry<Converter>& converters();

/// The last version of ONNX's operators whose changes the converters follow.
constexpr std::int64_t kNewestOpset = 26;

/// Registers a converter for a range of opsets, such as ">=11,<13". A name with no domain is in
/// ONNX's own.
void define(std::initializer_list<std::string_view> names, std::string_view opsets,
            const Converter& converter);

}  // namespace tensorkiln::frontends::onnx
