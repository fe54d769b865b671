#pragma once

#include "plan/fuse.h"

namespace tensorkiln {

/// How a value that a step or a concatenation produces is kept in memory.
struct Storage {
  DType dtype = DType::float32;
  AxisOrder order;
  /// The graph's output, by index, whose memory it is written to; or -1.
  int output = -1;
  /// The concatenation that it is written into, and which piece of that it is.
  std::optional<Value> whole = {};
  int piece = 0;
};

/// By value id. Empty for inputs, constants, aliases and values that stay inside a step.
using Storages = std::vector<std::optional<Storage>>;

/// The type that a node stores its float32 results in, and multiplies in.
DType storage_type(const Graph& graph, const Node& node, const Abilities& abilities);

/// Chooses types and axis orders for the whole graph, so that few values need rearranging.
Storages choose_layouts(const Graph& graph, const std::vector<Group>& groups,
                        const Abilities& abilities);

/// Makes the pieces of each concatenation be written into it, where their layouts allow.
void concatenate_in_place(const Graph& graph, Storages& storages);

std::string to_text(const Storages& storages);

}  // namespace tensorkiln
