#include "compiler/precision/overrides.h"

#include <algorithm>

namespace tensorkiln {
namespace {

/// PyTorch joins the names of modules with dots, and exporters of ONNX with slashes.
bool is_within(std::string_view module, std::string_view path) {
  return module.starts_with(path) &&
         (module.size() == path.size() || module[path.size()] == '.' || module[path.size()] == '/');
}

/// "Conv" stands for "onnx::Conv".
bool is_call(std::string_view call, std::string_view name) {
  return call == name || call.ends_with(fmt::format("::{}", name));
}

}  // namespace

DType precision_type(Precision precision) {
  switch (precision) {
    case Precision::fp16: return DType::float16;
    case Precision::bf16: return DType::bfloat16;
    case Precision::int8: return DType::int8;
    default: return DType::float32;
  }
}

Ints find_calls(const Graph& graph, std::string_view key) {
  const std::size_t at = key.rfind('@');
  Ints found = iota(0, std::ssize(graph.origins));
  std::erase_if(found, [&](std::int64_t index) {
    const Origin& origin = graph.origins[index];
    const bool has_both = at != std::string_view::npos && origin.module == key.substr(0, at) &&
                          is_call(origin.call, key.substr(at + 1));
    return !has_both && !key.empty() && !is_within(origin.module, key) &&
           !is_call(origin.call, key);
  });
  return found;
}

std::string key_of(const Graph& graph, std::int64_t origin) {
  const Origin& own = graph.origins[origin];
  const std::string full = fmt::format("{}@{}", own.module, own.call);
  return find_calls(graph, own.module) == find_calls(graph, full) ? own.module : full;
}

Pins resolve_overrides(const Graph& graph, const CompileOptions& options) {
  std::vector<std::pair<Ints, DType>> covers;
  for (const auto& [key, precision] : options.refinements.precision_overrides) {
    TK_REQUIRE(InputError, precision != Precision::tf32,
               "precision_overrides gives '{}' tf32, which is for whole engines", key);
    const auto known = options.override_origins.find(key);
    const Ints origins =
        known != options.override_origins.end() ? known->second : find_calls(graph, key);
    TK_REQUIRE(InputError, !origins.empty(),
               "precision_overrides names '{}', which is no module, node or operator of the model",
               key);
    covers.emplace_back(origins, precision_type(precision));
  }
  std::stable_sort(covers.begin(), covers.end(),
                   [](const auto& a, const auto& b) { return a.first.size() > b.first.size(); });
  Pins pins;
  for (const auto& [origins, dtype] : covers) {
    for (const std::int64_t origin : origins) pins[origin] = dtype;
  }
  return pins;
}

}  // namespace tensorkiln
