#include "passes/passes.h"
#include "targets/cuda/backend.h"

namespace tensorkiln::cuda {
namespace {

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
    if (numerics.strict_nan) return graph;  // A weight of zero would turn infinity into NaN.
    return run_passes(std::move(graph),
                      {{"align_channels", align_channels},
                       {"remove_dead_code", remove_dead_code},
                       {"fold_constants", fold_constants},
                       {"narrow_weights", narrow_weights}},
                      log);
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
