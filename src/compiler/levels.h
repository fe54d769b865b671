#pragma once

#include <map>
#include <set>

#include "ir/graph.h"

namespace tensorkiln {

using SymbolSet = std::set<std::int64_t>;

void insert_symbols(const Shape& shape, SymbolSet& symbols);
/// Those that a node mentions, in its bodies too.
SymbolSet symbols_of(const Node& node);
/// Those that a tensor of this type gives a value.
Ints readable_symbols(const Type& type);

/// Orders a graph into levels: the stretch of level n runs, then the barriers of level n.
struct Levels {
  /// `known` has the symbols that have values on entry.
  Levels(const Graph& graph, const SymbolSet& known);

  int of(const Node& node) const { return of_value[node.output().id]; }

  std::vector<int> of_value;
  std::map<std::int64_t, int> of_symbol;  ///< The first level that may use it.
  int last = 0;
  std::vector<std::vector<const Node*>> kernels;  ///< By level.
  std::vector<std::vector<const Node*>> barriers;

 private:
  void place_early(const Graph& graph, const Node& node);
};

}  // namespace tensorkiln
