#include "ops/composite.h"
#include "passes/passes.h"
#include "targets/cuda/backend.h"

namespace tensorkiln::cuda {
namespace {

/// What normalize.cuh and attention.cuh take.
bool has_kernel(const Graph& graph, const Node& node) {
  constexpr std::int64_t kWidestRow = 16384;
  constexpr std::int64_t kWidestHead = 128;
  const Type& type = graph.type(node.output());
  if (type.dtype != DType::float32 || type.rank() == 0) return false;
  const Dim& width = type.shape.back();
  if (const auto* normalize = node.op.as<ops::Normalize>()) {
    return normalize->axes == Ints{type.rank() - 1} && width.bounds().max <= kWidestRow;
  }
  return node.op.is<ops::Attention>() && is_half(node.provenance.precision) && width.is_static() &&
         width.divisible_by(16) && width.value() <= kWidestHead &&
         width == graph.type(node.inputs[0]).shape.back();
}

class CudaTarget final : public Target {
 public:
  std::string_view name() const override { return "cuda"; }
  Device device(const Options& options) const override {
    return {Device::Kind::cuda, options.device};
  }
  std::string obstacle(const Options& options) const override {
    return find_obstacle(options.device);
  }
  Abilities abilities() const override { return {.half_precision = true, .conv_prologue = true}; }

  Graph lower(Graph graph, Numerics numerics, const Log& log) const override {
    std::vector<Pass> passes{
        {"spell_composites", [](const Graph& g) { return spell_composites(g, has_kernel); }}};
    // A weight of zero would turn infinity into NaN.
    if (!numerics.strict_nan) passes.push_back({"align_channels", align_channels});
    passes.insert(passes.end(), {{"remove_dead_code", remove_dead_code},
                                 {"fold_constants", fold_constants},
                                 {"narrow_weights", narrow_weights}});
    return run_passes(std::move(graph), passes, log);
  }

  std::unique_ptr<Program> build(const BuildRequest& request) const override {
    return build_program(request);
  }
};

}  // namespace

const Target& target() {
  static const CudaTarget kTarget;
  return kTarget;
}

}  // namespace tensorkiln::cuda
