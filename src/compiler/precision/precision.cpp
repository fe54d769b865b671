#include "compiler/precision/precision.h"

#include <cmath>
#include <limits>
#include <set>

#include "compiler/precision/calibrate.h"
#include "compiler/precision/overrides.h"
#include "compiler/precision/pin_search.h"
#include "compiler/precision/samples.h"
#include "ir/magnitudes.h"
#include "ops/quantize.h"
#include "passes/quantization.h"
#include "runtime/host_run.h"

namespace tensorkiln {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// NaN and infinity must be where the reference has them. Other values count above `floor`.
double l2_error_above(const Tensor& actual, const Tensor& expected, double floor) {
  if (actual.sizes != expected.sizes) return kInfinity;
  const Tensor ours = actual.dense(DType::float64);
  const Tensor theirs = expected.dense(DType::float64);
  double error = 0;
  double size = 0;
  for (std::int64_t i = 0, count = ours.elements(); i < count; ++i) {
    const double a = ours.as<double>()[i];
    const double b = theirs.as<double>()[i];
    if (std::isfinite(a) && std::isfinite(b)) {
      if (b <= floor) continue;
      error += (a - b) * (a - b);
      size += b * b;
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return kInfinity;
    }
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

/// What a `tolerance` bounds.
double relative_l2_error(const Tensor& actual, const Tensor& expected) {
  const double of_all = l2_error_above(actual, expected, -kInfinity);
  const double mask = mask_ceiling(expected);
  return mask == -kInfinity ? of_all : std::max(of_all, l2_error_above(actual, expected, mask));
}

void collect_working_calls(const Graph& graph, std::set<std::int64_t>& origins) {
  for (const Node& node : graph.nodes()) {
    if (!graph.is_constant(node) && node.provenance.origin >= 0)
      origins.insert(node.provenance.origin);
    for (const Body& body : node.op.bodies()) collect_working_calls(*body, origins);
  }
}

class Optimizer {
 public:
  Optimizer(const CompileOptions& options, bool in_half, const TrialBuilder& build)
      : options_(options), rest_(in_half ? DType::float16 : DType::float32), build_(build) {}

  Graph run(Graph graph) {
    const PrecisionOptions& asked = options_.refinements;
    Pins pins = resolve_overrides(graph, options_);
    check_options(graph, pins);
    if (!asked.tolerance) {
      const Graph& inputs = graph;
      batches_ = [&](const BatchVisitor& visit) { read_samples(inputs, asked.calibration, visit); };
      return with_pins(wants_int8(pins) ? graph : std::move(graph), pins, Log(options_));
    }
    read_samples(graph, asked.calibration, [&](const Tensors& batch) { kept_.push_back(batch); });
    batches_ = [&](const BatchVisitor& visit) { std::for_each(kept_.begin(), kept_.end(), visit); };
    meet_tolerance(graph, *asked.tolerance, pins);
    return with_pins(std::move(graph), pins, Log(options_));
  }

 private:
  bool wants_int8(const Pins& pins) const {
    return options_.precision == Precision::int8 ||
           any_of(pins, [](const auto& pin) { return pin.second == DType::int8; });
  }

  void check_options(const Graph& graph, const Pins& pins) const {
    const PrecisionOptions& asked = options_.refinements;
    const bool is_quantized =
        any_of(graph.nodes(), [](const Node& node) { return node.op.is<ops::Dequantize>(); });
    TK_REQUIRE(InputError, !asked.tolerance || *asked.tolerance > 0,
               "tolerance must be more than 0; got {}", *asked.tolerance);
    TK_REQUIRE(InputError, asked.calibration || !asked.tolerance,
               "tolerance needs calibration: the samples on which to meet it");
    TK_REQUIRE(InputError, asked.calibration || !wants_int8(pins) || is_quantized,
               "int8 needs calibration: samples like those that the engine will be given");
    TK_REQUIRE(InputError, !asked.calibration || asked.tolerance || wants_int8(pins),
               "calibration is for the precision int8, or for a tolerance; neither is given");
    TK_REQUIRE(InputError, !options_.strict_nan || !wants_int8(pins),
               "strict_nan cannot hold in int8, which has no NaN");
  }

  Graph with_pins(Graph graph, const Pins& pins, const Log& log) const {
    std::optional<DType> precision;
    if (options_.precision) precision = precision_type(*options_.precision);
    graph = optimize(std::move(graph), precision, log, options_.strict_nan, pins);
    if (!wants_int8(pins)) return graph;
    // A model that is quantized already says itself which layers are.
    if (!options_.refinements.calibration)
      return narrow_weights(replace_int8_precision(graph, rest_));
    const bool is_rest_wide = precision.value_or(DType::float32) == DType::float32;
    return calibrate(graph, batches_, options_.refinements.calibration_method,
                     precision == DType::int8 ? rest_
                     : is_rest_wide           ? DType::float32
                                              : *precision,
                     build_, log);
  }

  std::vector<Tensors> results_of(Graph graph, Trial trial) const {
    Execution execution(build_(std::move(graph), trial));
    return map(kept_, [&](const Tensors& batch) { return run_on_host(execution, batch); });
  }

  /// Adds pins. The user's own stay as they are.
  void meet_tolerance(const Graph& graph, double tolerance, Pins& pins) const {
    Options quiet_options = options_;
    quiet_options.log_level = LogLevel::error;
    const Log quiet(quiet_options);
    const Log log(options_);

    Pins all_wide;
    for (const std::int64_t origin : iota(0, std::ssize(graph.origins)))
      all_wide[origin] = DType::float32;
    Graph exact = optimize(graph, DType::float32, quiet, options_.strict_nan, all_wide);
    std::set<std::int64_t> working;
    collect_working_calls(remove_dead_code(graph), working);
    const std::vector<Tensors> expected = results_of(std::move(exact), Trial::exact);

    std::vector<std::string> keys;
    for (const std::int64_t origin : working) {
      const std::string key = key_of(graph, origin);
      if (!pins.contains(origin) && !contains(keys, key)) keys.push_back(key);
    }
    const auto with_keys = [&](const Ints& chosen) {
      Pins more = pins;
      for (const std::string& key : pick(keys, chosen)) {
        for (const std::int64_t origin : find_calls(graph, key))
          more.emplace(origin, DType::float32);
      }
      return more;
    };
    const auto error_with = [&](const Ints& chosen) {
      const auto results = results_of(with_pins(graph, with_keys(chosen), quiet), Trial::as_target);
      double worst = 0;
      for (std::size_t i = 0; i < results.size(); ++i) {
        for (std::size_t k = 0; k < results[i].size(); ++k) {
          worst = std::max(worst, relative_l2_error(results[i][k], expected[i][k]));
        }
      }
      log(LogLevel::verbose, "With {} pinned to FP32 the error is {:.3g}", chosen.size(), worst);
      return worst;
    };

    const double unpinned = error_with({});
    Ints chosen;
    if (unpinned > tolerance) {
      const double least = error_with(iota(0, std::ssize(keys)));
      TK_REQUIRE(InputError, least <= tolerance,
                 "the tolerance {} cannot be met: with every call in FP32 that precision_overrides "
                 "leaves open, the error is {:.3g}",
                 tolerance, least);
      chosen = find_sufficient_few(std::ssize(keys),
                                   [&](const Ints& some) { return error_with(some) <= tolerance; });
    }
    PrecisionOverrides found;
    for (const std::string& key : pick(keys, chosen)) found[key] = Precision::fp32;
    log(LogLevel::info, "The error was {:.3g}. For the tolerance {}, {} are pinned to FP32: {}",
        unpinned, tolerance, chosen.size(), fmt::join(pick(keys, chosen), ", "));
    if (options_.refinements.on_pinned) options_.refinements.on_pinned(found);
    pins = with_keys(chosen);
  }

  const CompileOptions& options_;
  DType rest_;
  const TrialBuilder& build_;
  Batches batches_;
  std::vector<Tensors> kept_;
};

}  // namespace

Graph optimize_in_precision(Graph graph, const CompileOptions& options, bool in_half,
                            const TrialBuilder& build) {
  return Optimizer(options, in_half, build).run(std::move(graph));
}

}  // namespace tensorkiln
