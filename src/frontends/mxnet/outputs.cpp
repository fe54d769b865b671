#include <array>

#include "frontends/mxnet/outputs.h"

#include "support/algorithms.h"
#include "support/check.h"

namespace tensorkiln::frontends::mxnet {
namespace {

/// Longer lists of results than this are not searched for a name.
constexpr std::size_t kMostResults = 4096;

std::string name_of(const SymbolNode& node, std::size_t index, std::size_t count) {
  if (node.is_variable()) return node.name;
  if (node.op == "RNN" && index > 0) return node.name + (index == 1 ? "_state" : "_state_cell");
  constexpr std::array<std::string_view, 3> kSplits{"SliceChannel", "split", "_split_v2"};
  const bool numbered = node.op != "RNN" && (count > 1 || contains(kSplits, node.op));
  return node.name + "_output" + (numbered ? std::to_string(index) : "");
}

}  // namespace

std::vector<std::size_t> count_results(const SymbolFile& symbol) {
  std::vector<std::size_t> counts(symbol.nodes.size(), 1);
  const auto note = [&](const std::vector<Entry>& entries) {
    for (const Entry& entry : entries) {
      counts[entry.node] = std::max(counts[entry.node], std::min(entry.index, kMostResults) + 1);
    }
  };
  for (const SymbolNode& node : symbol.nodes) note(node.inputs);
  note(symbol.heads);
  return counts;
}

std::vector<NamedEntry> name_results(const SymbolFile& symbol) {
  const std::vector<std::size_t> counts = count_results(symbol);
  std::vector<NamedEntry> results;
  std::map<std::string, int> seen;
  for (std::size_t node = 0; node < counts.size(); ++node) {
    for (std::size_t index = 0; index < counts[node] && !symbol.nodes[node].is_variable();
         ++index) {
      std::string name = name_of(symbol.nodes[node], index, counts[node]);
      if (const int number = ++seen[name]; number > 1) name += fmt::format("#{}", number);
      results.push_back({name, {node, index}});
    }
  }
  return results;
}

std::vector<NamedEntry> choose_outputs(const SymbolFile& symbol,
                                       const std::vector<std::string>& names,
                                       const std::filesystem::path& path) {
  const std::vector<std::size_t> counts = count_results(symbol);
  const auto named = [&](const Entry& entry) {
    return NamedEntry{name_of(symbol.nodes[entry.node], entry.index, counts[entry.node]), entry};
  };
  if (names.empty()) return map(symbol.heads, named);

  return map(names, [&](const std::string& name) {
    std::vector<Entry> found;
    for (std::size_t node = 0; node < counts.size(); ++node) {
      if (!name.starts_with(symbol.nodes[node].name)) continue;
      for (std::size_t index = 0; index < counts[node]; ++index) {
        if (named({node, index}).name == name || (index == 0 && symbol.nodes[node].name == name)) {
          found.push_back({node, index});
        }
      }
    }
    TK_REQUIRE(InputError, !found.empty(), "outputs must name values of {}, such as '{}'; got '{}'",
               path.string(), named(symbol.heads[0]).name, name);
    TK_REQUIRE(InputError, found.size() == 1,
               "outputs names '{}', and {} nodes of {} are called so", name, found.size(),
               path.string());
    return NamedEntry{name, found[0]};
  });
}

}  // namespace tensorkiln::frontends::mxnet
