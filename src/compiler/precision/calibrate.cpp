#include "compiler/precision/calibrate.h"

#include <algorithm>
#include <cmath>

#include "compiler/precision/histogram.h"
#include "ops/product.h"
#include "ops/quantize.h"
#include "passes/passes.h"
#include "passes/quantization.h"
#include "runtime/host_run.h"
#include "support/parallel.h"
#include "support/progress.h"

namespace tensorkiln {
namespace {

/// The graph in FP32, with those values as its outputs.
Graph probe_of(Graph graph, const Values& values) {
  Builder builder(graph);
  graph.outputs.clear();
  for (Value value : values) {
    // An image is handed out as it lies.
    if (builder.rank(value) >= 4)
      value = builder.transpose(value, channels_last(builder.rank(value)));
    graph.outputs.push_back({fmt::format("?observed{}", graph.outputs.size()), value});
  }
  return remove_dead_code(replace_int8_precision(graph, DType::float32));
}

std::string describe(const Graph& graph, Value value) {
  const Node* node = graph.producer(value);
  if (node == nullptr || node->provenance.origin < 0) return "an input";
  const Origin& origin = graph.origins[node->provenance.origin];
  return fmt::format("the result of {} at {}", origin.call, origin.place());
}

bool contains_nan(const Tensor& tensor) {
  if (!is_float(tensor.dtype)) return false;
  const Tensor dense = tensor.dense(DType::float32);
  const float* first = dense.as<float>();
  return std::any_of(first, first + dense.elements(), [](float x) { return std::isnan(x); });
}

std::map<Value, double> find_limits(const Graph& graph, const Batches& batches,
                                    CalibrationMethod method, const TrialBuilder& build) {
  const Values values = find_values_to_calibrate(graph);
  if (values.empty()) return {};
  Execution execution(build(probe_of(graph, values), Trial::exact));
  std::vector<Histogram> histograms(values.size());
  std::int64_t done = 0;
  batches([&](const Tensors& batch) {
    report_progress("calibrating", done++, 0);
    // A fused ReLU or pool may drop it before any value that is observed.
    TK_REQUIRE(InputError, !any_of(batch, contains_nan),
               "INT8 has no NaN or infinity, but an input does");
    const Tensors results = run_on_host(execution, batch);
    run_in_parallel(std::ssize(values), [&](std::int64_t i) {
      const auto count = static_cast<std::size_t>(results[i].elements());
      TK_REQUIRE(InputError, histograms[i].add({results[i].as<float>(), count}),
                 "INT8 has no NaN or infinity, but {} does", describe(graph, values[i]));
    });
  });
  std::map<Value, double> limits;
  for (std::size_t i = 0; i < values.size(); ++i) limits[values[i]] = histograms[i].limit(method);
  return limits;
}

void report(const Graph& graph, const Log& log) {
  int quantized = 0;
  std::vector<std::string> others;
  for (const Node& node : graph.nodes()) {
    if (!ops::is_product(node.op) || graph.is_constant(node)) continue;
    const Node* weights = graph.producer(node.inputs[1]);
    if (weights != nullptr && weights->op.is<ops::Dequantize>()) {
      ++quantized;
    } else if (node.provenance.origin >= 0) {
      const Origin& origin = graph.origins[node.provenance.origin];
      others.push_back(fmt::format("\n  {}: {}", node.provenance.precision,
                                   origin.module.empty() ? origin.place() : origin.module));
    }
  }
  if (quantized == 0) {
    return log(LogLevel::warning,
               "No layer runs in INT8. That takes a matmul with constant weights, or a convolution "
               "with groups or at least 8 input channels, outside any branch or loop.");
  }
  log(LogLevel::info, "{} layers run in INT8, and {} do not{}", quantized, others.size(),
      fmt::join(others, ""));
}

}  // namespace

Graph calibrate(const Graph& graph, const Batches& batches, CalibrationMethod method, DType rest,
                const TrialBuilder& build, const Log& log) {
  const std::map<Value, double> limits = find_limits(graph, batches, method, build);
  const std::vector<Pass> passes{
      {"quantize_layers", [&](const Graph& g) { return quantize_layers(g, limits); }},
      {"replace_int8_precision", [&](const Graph& g) { return replace_int8_precision(g, rest); }},
      {"fold_constants", fold_constants},
      {"narrow_weights", narrow_weights},
  };
  Graph result = run_passes(graph, passes, log);
  report(result, log);
  return result;
}

}  // namespace tensorkiln
