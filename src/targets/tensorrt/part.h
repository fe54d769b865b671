#pragma once

#include <string>
#include <vector>

#include "export/export.h"
#include "targets/tensorrt/release.h"

namespace tensorkiln::tensorrt {

using Nodes = std::vector<const Node*>;

/// An input or an output of a partition.
struct Binding {
  std::string name;
  Type type;  ///< As TensorRT has it.
  /// The model's value. An input with none only serves to bring a size, as its length.
  std::optional<Value> value;
};

/// The sizes of an input for which an engine is built.
struct Profile {
  Ints min;
  Ints opt;
  Ints max;
};

/// Some nodes of a model, written as ONNX for one release.
struct Part {
  Graph graph;
  onnx_export::StoredModel onnx;
  /// Their origins are places among the nodes that were written.
  onnx_export::Notes notes;
  std::vector<Binding> inputs;
  std::vector<Binding> outputs;
  std::vector<Profile> profiles;  ///< By input.
  bool uses_fp16 = false;
  bool uses_int8 = false;
};

/// `nodes` are in order, and `outputs` among their results. Throws onnx_export::NeedsOpset.
Part write_part(const Graph& model, const Nodes& nodes, const Values& outputs,
                const Release& release);

/// With every symbol at its least, its tuned and its greatest value.
Profile profile_of(const Graph& model, const Shape& shape);

}  // namespace tensorkiln::tensorrt
