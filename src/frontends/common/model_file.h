#pragma once

// What the importers of model files share.

#include <filesystem>
#include <map>

#include "frontends/common/shape_text.h"
#include "ir/graph.h"
#include "support/log.h"
#include "support/registry.h"

namespace tensorkiln::frontends {

/// A position among the inputs, or a name. Digits that no input has as its name are a position.
using InputKey = std::variant<std::int64_t, std::string>;

template <class T>
using ByInput = std::vector<std::pair<InputKey, T>>;

struct ImportOptions {
  ByInput<StatedShape> shapes = {};
  ByInput<DType> types = {};
  /// The types of example inputs, whose sizes are fixed. If there are any, each input has one.
  ByInput<Type> examples = {};
  /// The values at which to cut the graph; by default the file's own outputs.
  std::vector<std::string> outputs = {};
  std::vector<std::string> output_names = {};
  /// The model itself, if it is in memory. The path then only names it.
  std::optional<std::string> contents = {};
  /// MXNet's weights: a file, by default the one beside the symbol, or tensors by name.
  std::filesystem::path params = {};
  std::optional<std::map<std::string, Tensor>> weights = {};
  /// Makes axis 0 of each input that `shapes` leaves out range from 1 to at least this.
  std::optional<std::int64_t> max_batch = {};
  /// Takes an unnamed axis as equal to the same axis of another input, if they have one range or
  /// one size in the examples.
  bool join_alike_axes = false;
  Environment environment = {};
  Log log = Log();
};

/// What a file says of one axis of an input. Axes with one name are equal.
struct FileAxis {
  std::optional<std::int64_t> size = {};
  std::string name = {};
};

struct FileInput {
  std::string name;
  DType dtype = DType::float32;
  std::optional<std::vector<FileAxis>> shape = {};
  /// Whether the user's type and shape replace these, and need not agree with them.
  bool is_hint = false;
};

/// Adds the inputs to the graph, with a symbol for each range. An axis takes its size from
/// `shapes`, from an axis that the file gives the same name, from its example, or from the file.
/// Throws InputError if those disagree, or if none says.
Values declare_inputs(Graph& graph, const std::vector<FileInput>& inputs,
                      const ImportOptions& options);

/// Gives the graph its outputs, under `output_names` if there are any. A name that an input or an
/// earlier output has gets a number.
void declare_outputs(Graph& graph, std::vector<Port> outputs, const ImportOptions& options);

/// The nodes of a file as the graph's origins, with what is wrong with each.
class NodeReport {
 public:
  NodeReport(Graph& graph, std::filesystem::path file, Log log);

  /// Gives the node's origin. `key` is such as "onnx::Relu".
  int add(const std::string& key, const std::string& node_name);
  void fail(int origin, const std::string& reason);
  bool has_failures() const { return !reasons_.empty(); }

  /// Logs the trace, and throws one UnsupportedError that lists all the failures, if there are any.
  void finish() const;

 private:
  Graph& graph_;
  std::filesystem::path file_;
  Log log_;
  std::map<int, std::string> reasons_;
};

}  // namespace tensorkiln::frontends
