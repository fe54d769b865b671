#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "frontends/onnx/model.h"
#include "ir/graph.h"

namespace tensorkiln::onnx_export {

using frontends::onnx::StoredModel;

constexpr std::int64_t kOldestOpset = 9;
constexpr std::int64_t kDefaultOpset = 20;
constexpr std::int64_t kNewestOpset = 25;

/// The ONNX that a file's reader takes.
struct Dialect {
  std::int64_t opset = kDefaultOpset;
  /// Operators of that opset which it lacks. Those that have another spelling get it, and a node
  /// that needs one of the rest is refused.
  std::set<std::string, std::less<>> lacks = {};
  /// The half types in which it has every operator. Values then stay in one between products,
  /// wherever that loses no more than storing them does.
  std::set<DType> halves = {};
  /// Whether grid sampling stays whole. By default it is spelled in gathers, which all opsets have.
  bool samples_grids = false;

  bool has(std::string_view type, std::int64_t since) const {
    return opset >= since && !lacks.contains(type);
  }
};

/// An optimised graph in ONNX's operators. Throws UnsupportedError, with the user's line, for what
/// the dialect cannot express.
StoredModel to_onnx(const Graph& graph, const Dialect& dialect);

/// What a file does not say of one of its nodes.
struct NodeNotes {
  int origin;  ///< In the outermost graph.
  std::vector<DType> inputs;
  std::vector<DType> outputs;
};
/// By the node's name.
using Notes = std::map<std::string, NodeNotes>;

/// Thrown for what only a later opset can express.
struct NeedsOpset {
  std::int64_t opset;
  std::string what;
  std::string call = {};
};

/// The same for a caller that has a use for the notes, and for NeedsOpset.
StoredModel to_noted_onnx(const Graph& graph, const Dialect& dialect, Notes& notes);

/// The name of the first weight in a constant's recipe.
std::string weight_name(const Graph& graph, Value value);

/// Protocol Buffers hold 2 GB, of which this leaves some to the nodes.
constexpr std::int64_t kMostInlineBytes = 2'000'000'000;

/// Writes atomically. Weights of more than `most_inline_bytes` go to `path` with ".data" added.
void save(const StoredModel& model, const std::filesystem::path& path,
          std::int64_t most_inline_bytes = kMostInlineBytes);

}  // namespace tensorkiln::onnx_export
