#include "compiler/refit/refit.h"

#include <algorithm>

#include "compiler/compiler.h"
#include "compiler/precision/calibrate.h"
#include "compiler/refit/refold.h"
#include "ops/product.h"

namespace tensorkiln {
namespace refit {
namespace {

Graph recalibrated(const CompiledModel& engine, const Weights& weights, const RefitOptions& options,
                   CalibrationMethod method, DType rest) {
  const Graph graph = refold(without_calibration(engine.graph()), weights);
  const Batches batches = [&](const BatchVisitor& visit) {
    read_samples(graph, options.calibration, visit);
  };
  const auto build = [&](Graph probe, Trial) { return compile_probe(std::move(probe), engine); };
  return calibrate(graph, batches, method, rest, build, Log(engine.options()));
}

}  // namespace

Architecture architecture_of(const CompiledModel& engine) {
  Architecture architecture = decode(engine.data().architecture);
  TK_REQUIRE(UnsupportedError, architecture.obstacle.empty(),
             "the engine cannot take new weights: {}", architecture.obstacle);
  TK_REQUIRE(UnsupportedError, architecture.kind != Kind::none,
             "the engine cannot take new weights: it has no record of its model");
  return architecture;
}

std::shared_ptr<const CompiledModel> with_weights(const CompiledModel& engine,
                                                  const Architecture& architecture,
                                                  const Weights& weights,
                                                  const RefitOptions& options) {
  const Graph& graph = engine.graph();
  const auto layer = std::ranges::find_if(graph.nodes(), [&](const Node& node) {
    return ops::is_product(node.op) && is_calibrated(graph, node);
  });
  const bool has_scales = architecture.calibration && layer != graph.nodes().end();
  const bool has_samples = static_cast<bool>(options.calibration);
  TK_REQUIRE(InputError, has_scales || !has_samples,
             "calibration is for an engine that was calibrated for INT8, and this one was not");
  TK_REQUIRE(InputError, !has_scales || has_samples != options.keep_calibration,
             "the engine's INT8 scales were calibrated for its old weights; either give "
             "calibration samples, or keep those scales with keep_calibration");

  auto refitted =
      rebuild(has_samples ? recalibrated(engine, weights, options, architecture.calibration.value(),
                                         layer->provenance.precision)
                          : refold(graph, weights),
              engine);
  if (architecture.has_tolerance) {
    Log{engine.options()}(LogLevel::warning,
                          "The engine's tolerance was met with its old weights. The calls that it "
                          "pinned stay pinned, and the error has not been measured again.");
  }
  return refitted;
}

}  // namespace refit

Engine refitted(const Engine& engine, const std::filesystem::path& model,
                const RefitOptions& options) {
  const CompiledModel& old = model_of(engine);
  const refit::Architecture architecture = refit::architecture_of(old);
  const refit::Weights weights = match_file(old, architecture, model, {.params = options.params});
  return Engine(with_weights(old, architecture, weights, options));
}

}  // namespace tensorkiln
