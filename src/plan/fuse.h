#pragma once

#include "plan/planner.h"

namespace tensorkiln {

/// The nodes that become one step. Only the last one's result is stored.
struct Group {
  std::vector<const Node*> prologue;
  const Node* anchor = nullptr;  ///< The one node that is not elementwise, if there is one.
  std::vector<const Node*> epilogue;
  /// What the anchor reads as its first input, through the prologue if there is one.
  Value source;

  const Node& last() const { return epilogue.empty() ? *anchor : *epilogue.back(); }
  Value result() const { return last().output(); }
};

/// Whether the node's result can be its input's memory, read differently.
bool is_alias(const Graph& graph, const Node& node);

/// Groups all run-time nodes but aliases and concatenations. A group runs where its last node
/// stands, and they are listed in that order.
std::vector<Group> fuse(const Graph& graph, const Abilities& abilities);

std::string to_text(const std::vector<Group>& groups);

}  // namespace tensorkiln
