#pragma once

#include <set>

#include "frontends/onnx/call.h"
#include "frontends/onnx/node_order.h"

namespace tensorkiln::frontends::onnx {

/// One attempt to turn a model's nodes into a graph. It goes on past a node that fails, so that all
/// the failures are reported together.
class Importer {
 public:
  Importer(const StoredModel& model, const std::filesystem::path& path,
           const ImportOptions& options, OpenSizes& open);

  /// Adds the nodes that the named values need, and makes those the outputs. May throw ImportAgain.
  void run(const Names& outputs);
  /// Logs the trace. Throws if a node has failed.
  Graph finish();

  /// The inputs whose values a node that failed needed to know.
  Names deciding_inputs() const;

 private:
  class Scope;
  using BoundAttributes = std::map<std::string_view, const StoredAttribute*>;

  /// Thrown past the nodes that depend on one whose failure has been reported.
  struct Failed {};

  Operands run(Scope& scope, const Names& outputs);
  void run(Scope& scope, const StoredNode& node);
  Operands convert(Scope& scope, const StoredNode& node, const std::optional<Operands>& inputs);
  Operands call_function(Scope& scope, const StoredNode& node, const StoredFunction& function,
                         const std::optional<Operands>& inputs);
  Operand constant(const StoredTensor& tensor, const std::string& name);
  int origin_of(const Scope& scope, const StoredNode& node);

  const StoredModel& model_;
  const ImportOptions& options_;
  OpenSizes& open_;
  Graph graph_;
  Builder builder_;
  Sizes sizes_;
  NodeReport report_;

  std::map<const StoredGraph*, NodeOrder> orders_;
  std::map<const StoredTensor*, Value> constants_;
  std::map<std::string, int> weight_names_;  ///< With how many weights have asked for each.
  std::map<std::pair<const StoredNode*, std::string>, int> origins_;
  Values not_fixed_;
  std::set<const StoredTensor*> single_weights_;
  std::int64_t nodes_left_;
  bool has_unsupported_ = false;
};

}  // namespace tensorkiln::frontends::onnx
