#include "targets/tensorrt/operators.h"

#include <limits>
#include <map>

#include "ir/magnitudes.h"

namespace tensorkiln::tensorrt {
namespace {

bool computes_in(const Release& release, DType dtype) {
  if (dtype == DType::boolean) return release.has("7.0");
  if (dtype == DType::bfloat16) return release.has("9.0");
  // Before 9.0 the parser makes int32 of int64.
  return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::int32 ||
         dtype == DType::int64;
}

std::string object_to_types(const Release& release, const Use& use) {
  const std::string& key = use.node.key;
  if (key == "onnx::QuantizeLinear" || key == "onnx::DequantizeLinear") return "";
  // Bytes can be an input, which must at once become real numbers.
  if (key == "onnx::Cast" && use.notes.inputs[0] == DType::uint8 && release.has("8.5") &&
      (use.notes.outputs[0] == DType::float32 || use.notes.outputs[0] == DType::float16)) {
    return "";
  }
  for (const auto* types : {&use.notes.inputs, &use.notes.outputs}) {
    for (const DType dtype : *types) {
      if (!computes_in(release, dtype)) return fmt::format("does not compute in {}", dtype);
    }
  }
  const auto is_wide = [](const Tensor* weight) {
    return weight != nullptr && weight->dtype == DType::int64 &&
           magnitudes_of(*weight).largest_finite > std::numeric_limits<std::int32_t>::max();
  };
  return !release.has("9.0") && any_of(use.weights, is_wide) ? "has no integers beyond 32 bits"
                                                             : "";
}

std::string object_to(const Release& release, const Use& use) {
  const std::string type = use.node.key.substr(use.node.key.find("::") + 2);
  const std::optional<Limits> limits = operators().find(use.node.key, release.environment());
  if (!limits) return "has no " + type;
  if (std::string objection = object_to_types(release, use); !objection.empty()) return objection;
  for (const Limit& limit : *limits) {
    if (limit.binds(release) && !limit.holds(use)) {
      return fmt::format("takes {} only {}", type, limit.text);
    }
  }
  return "";
}

}  // namespace

bool has_operator(const Release& release, std::string_view type) {
  return operators().find(fmt::format("onnx::{}", type), release.environment()).has_value();
}

std::string find_objection(const Release& release, const StoredGraph& model,
                           const onnx_export::Notes& notes) {
  std::map<std::string, const Tensor*> weights;
  for (const auto& [name, stored] : model.initializers) weights[name] = &stored.data.value();
  std::string objection;
  for_each_node(model, [&](const StoredNode& node) {
    const Use use{node, notes.at(node.name),
                  map(node.inputs, [&](const std::string& name) { return weights[name]; })};
    if (node.key == "onnx::Cast" || node.key == "onnx::DequantizeLinear") {
      weights[node.outputs[0]] = use.weights[0];
    }
    if (objection.empty()) objection = object_to(release, use);
  });
  return objection;
}

void for_each_node(const StoredGraph& graph, const std::function<void(const StoredNode&)>& visit) {
  for (const StoredNode& node : graph.nodes) {
    visit(node);
    for (const auto& attribute : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<const StoredGraph>>(&attribute.second)) {
        for_each_node(**body, visit);
      }
    }
  }
}

}  // namespace tensorkiln::tensorrt
