#pragma once

// The graph of a `-symbol.json` file, as MXNet 1.9 would hold it whichever release wrote it.

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tensorkiln::frontends::mxnet {

/// One result of a node.
struct Entry {
  std::size_t node = 0;
  std::size_t index = 0;
};

using Attributes = std::map<std::string, std::string, std::less<>>;

struct SymbolNode {
  std::string op;
  std::string name;
  Attributes attributes = {};
  std::vector<Entry> inputs = {};

  bool is_variable() const { return op == "null"; }
};

struct SymbolFile {
  /// An operator comes after the operators that it reads.
  std::vector<SymbolNode> nodes;
  std::vector<Entry> heads;
  /// Major * 10000 + minor * 100 + patch.
  int version = 800;
  /// Whether a size of 0 is a real one, and -1 stands for unknown.
  bool numpy_shapes = false;
};

/// Throws FormatError with the cause.
SymbolFile parse_symbol(std::string_view bytes);

}  // namespace tensorkiln::frontends::mxnet
