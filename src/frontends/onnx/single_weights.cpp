#include "frontends/onnx/single_weights.h"

#include <array>
#include <string_view>

namespace tensorkiln::frontends::onnx {

std::set<const StoredTensor*> find_single_weights(const StoredGraph& graph) {
  constexpr auto kLayers = std::to_array<std::string_view>(
      {"onnx::Conv", "onnx::ConvTranspose", "onnx::Gemm", "onnx::MatMul", "onnx::PRelu",
       "onnx::BatchNormalization", "onnx::InstanceNormalization", "onnx::GroupNormalization",
       "onnx::LayerNormalization"});
  std::set<std::string_view> projections;
  for (const StoredNode& node : graph.nodes) {
    if (node.key == "onnx::MatMul" && node.inputs.size() == 2 &&
        graph.initializers.contains(node.inputs[1])) {
      projections.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  std::set<const StoredTensor*> weights;
  for (const StoredNode& node : graph.nodes) {
    const auto is_projection = [&](const std::string& name) { return projections.contains(name); };
    const bool adds_bias = node.key == "onnx::Add" && any_of(node.inputs, is_projection);
    if (!adds_bias && !contains(kLayers, node.key)) continue;
    for (const std::string& name : node.inputs) {
      const auto found = graph.initializers.find(name);
      if (found == graph.initializers.end()) continue;
      const std::optional<Tensor>& data = found->second.data;
      if (data && data->elements() == 1 && data->rank() > 0) weights.insert(&found->second);
    }
  }
  return weights;
}

}  // namespace tensorkiln::frontends::onnx
