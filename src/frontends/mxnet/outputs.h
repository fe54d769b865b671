#pragma once

// The names that MXNet gives to the results of nodes.

#include <filesystem>

#include "frontends/mxnet/symbol.h"

namespace tensorkiln::frontends::mxnet {

struct NamedEntry {
  std::string name;
  Entry entry;
};

/// The file's own outputs, or those that `names` asks for: "fc1_output", as `get_internals` has it,
/// or just "fc1". Throws InputError for a name that none has.
std::vector<NamedEntry> choose_outputs(const SymbolFile& symbol,
                                       const std::vector<std::string>& names,
                                       const std::filesystem::path& path);

/// By node, the number of its results up to the last that the file refers to.
std::vector<std::size_t> count_results(const SymbolFile& symbol);

/// Every operator's results, as `get_internals` names them. A repeated name ends in "#2", "#3"...
std::vector<NamedEntry> name_results(const SymbolFile& symbol);

}  // namespace tensorkiln::frontends::mxnet
