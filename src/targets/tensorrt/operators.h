#pragma once

// What each release takes of ONNX.

#include <functional>
#include <string>
#include <vector>

#include "export/export.h"
#include "targets/tensorrt/release.h"

namespace tensorkiln::tensorrt {

using frontends::onnx::StoredGraph;
using frontends::onnx::StoredNode;

/// One node of a written partition.
struct Use {
  const StoredNode& node;
  const onnx_export::NodeNotes& notes;
  /// By input, the weight that it is, be it through a cast or a dequantization; or null.
  std::vector<const Tensor*> weights;
};

/// A condition on an operator's attributes or types.
struct Limit {
  std::string text;    ///< Completes "takes it only".
  std::string lifted;  ///< The first release of TensorRT without it, if there is one.
  std::function<bool(const Use&)> holds;
  bool stays_in_rtx = false;  ///< What lifted it was a plugin, and RTX has none.

  bool binds(const Release& release) const {
    return lifted.empty() || !release.has(lifted) || (release.is_rtx && stays_in_rtx);
  }
};
using Limits = std::vector<Limit>;

/// By keys such as "onnx::Conv", with a range of "tensorrt" or of "tensorrt_rtx".
Registry<Limits>& operators();

/// Whether the release has the operator, such as "Conv".
bool has_operator(const Release& release, std::string_view type);

/// Why the release does not take the model, as in "has no GridSample"; or "" if it does.
std::string find_objection(const Release& release, const StoredGraph& model,
                           const onnx_export::Notes& notes);

/// Visits those of its bodies too.
void for_each_node(const StoredGraph& graph, const std::function<void(const StoredNode&)>& visit);

}  // namespace tensorkiln::tensorrt
