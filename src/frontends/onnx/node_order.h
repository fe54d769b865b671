#pragma once

#include "frontends/onnx/model.h"

namespace tensorkiln::frontends::onnx {

/// The part of a graph that some of its values need.
struct NodeOrder {
  /// Each after those that it reads from, and otherwise as in the file.
  std::vector<const StoredNode*> nodes;
  /// The names that they read and none of them makes.
  std::vector<std::string_view> sources;
};

/// Throws FormatError if the nodes form a cycle, or two make one name.
NodeOrder order_nodes(const StoredGraph& graph, const Names& wanted);

inline Names names_of(const std::vector<Declaration>& declarations) {
  return map(declarations, [](const Declaration& each) { return each.name; });
}

}  // namespace tensorkiln::frontends::onnx
