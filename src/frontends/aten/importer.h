#pragma once

#include "frontends/aten/call.h"

namespace tensorkiln::frontends::aten {

/// Builds a graph from the nodes of an exported PyTorch program, given in order.
class Importer {
 public:
  explicit Importer(Environment environment) : environment_(std::move(environment)) {}
  Importer(const Importer&) = delete;
  Importer& operator=(const Importer&) = delete;

  const Environment& environment() const { return environment_; }
  Builder& builder() { return builder_; }
  /// `key` is such as "aten::add.Tensor" or "aten::relu.default".
  bool has_converter(const std::string& key) const;

  Dim add_symbol(std::string name, std::int64_t min, std::int64_t max, std::int64_t opt);
  void add_origin(Origin origin) { graph_.origins.push_back(std::move(origin)); }
  Value add_input(std::string name, Type type);
  /// Copies the elements, which must be in host memory. Without a name it is a literal.
  Value add_constant(std::string name, const TensorView& data);
  void add_output(std::string name, Value value, int overwrites);

  /// Converts one node, and checks its results against the types that PyTorch gives them. There may
  /// be fewer; see Converter. Throws UnsupportedError with the reason.
  Values convert(const std::string& key, Arguments arguments, const Types& results, int origin);
  /// The same, with a converter that the caller has chosen.
  Values apply(const Converter& converter, Arguments arguments, const Types& results, int origin);
  /// Stands in for the result of a node that failed, so that later failures are found too.
  Value placeholder(Type type);

  /// Hands the graph over. There must be no placeholder in it.
  Graph finish();

 private:
  bool agree(const Type& ours, const Type& theirs) const;

  Environment environment_;
  Graph graph_;
  Builder builder_{graph_};
  bool failed_ = false;
};

}  // namespace tensorkiln::frontends::aten
