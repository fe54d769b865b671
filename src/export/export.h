#pragma once

#include <filesystem>
#include <set>
#include <string>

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
  /// Operators of that opset which it lacks. LayerNormalization and Gelu are then spelled out, and
  /// a node that needs another of them is refused.
  std::set<std::string, std::less<>> lacks = {};

  bool has(std::string_view type, std::int64_t since) const {
    return opset >= since && !lacks.contains(type);
  }
};

/// An optimised graph in ONNX's operators. Throws UnsupportedError, with the user's line, for what
/// the dialect cannot express.
StoredModel to_onnx(const Graph& graph, const Dialect& dialect);

/// Protocol Buffers hold 2 GB, of which this leaves some to the nodes.
constexpr std::int64_t kMostInlineBytes = 2'000'000'000;

/// Writes atomically. Weights of more than `most_inline_bytes` go to `path` with ".data" added.
void save(const StoredModel& model, const std::filesystem::path& path,
          std::int64_t most_inline_bytes = kMostInlineBytes);

}  // namespace tensorkiln::onnx_export
