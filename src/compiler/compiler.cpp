#include "compiler/compiler.h"

#include "compiler/idle_calls.h"
#include "compiler/plugins/loader.h"
#include "compiler/precision/precision.h"
#include "compiler/refit/architecture.h"
#include "compiler/report.h"
#include "compiler/stages.h"
#include "compiler/targets.h"
#include "frontends/common/grid_sample.h"
#include "ir/short_place.h"
#include "ops/external.h"
#include "passes/passes.h"
#include "passes/quantization.h"
#include "passes/rewrite.h"
#include "support/progress.h"
#include "targets/cpu/target.h"
#include "targets/cuda/target.h"

namespace tensorkiln {
namespace {

void check_options(const Options& options) {
  TK_REQUIRE(InputError, options.device >= 0, "device must be 0 or more; got {}", options.device);
  TK_REQUIRE(InputError, options.threads >= 0, "threads must be 0 or more; got {}",
             options.threads);
  TK_REQUIRE(InputError, options.workspace >= 0, "workspace must be 0 or more; got {}",
             options.workspace);
}

std::shared_ptr<const CompiledModel> prepare(
    EngineData data, const Target& target, const Options& options, bool plan_only = false,
    bool fuses_calls = true, const std::shared_ptr<const tensorrt::Partitions>& partitions = {}) {
  const Log log(options);
  Abilities abilities = target.abilities();
  abilities.fuses_calls = fuses_calls;
  abilities.conv_prologue &= fuses_calls;
  const auto plan = [&](Graph stretch) {
    stretch = frontends::spell_grid_samples(std::move(stretch));
    stretch = target.lower(lower_quantized(std::move(stretch), log), data.numerics, log);
    report_progress("planning", 0, 0);
    return make_plan(stretch, abilities, log);
  };
  Routines routines = make_routines(partitions ? partitions->rest() : data.graph, plan, log);
  routines.delegate = partitions;
  auto model =
      std::make_shared<const CompiledModel>(std::move(data), std::move(routines), target, options);
  if (!plan_only && (options.tune != Tune::none || target.obstacle(options).empty())) {
    model->built();
  }
  log(LogLevel::info, "Planned {} kernels for {}", all_steps(*model).size(),
      to_string(model->device()));
  return model;
}

std::shared_ptr<const CompiledModel> prepare_named(EngineData data, const std::string& name,
                                                   const Options& options, bool plan_only,
                                                   bool fallback = true) {
  const auto can_run = [&] { return !plan_only && target_obstacle(name, options).empty(); };
  const bool builds = (!plan_only && options.tune != Tune::none) || can_run();
  const auto partitions = cut_partitions(data, name, options, {builds, fallback});
  // TensorRT-RTX builds with no GPU, and the stretches between its partitions then wait for one.
  return prepare(std::move(data), find_target(name), options, partitions ? !can_run() : plan_only,
                 true, partitions);
}

std::shared_ptr<const CompiledModel> prepare_plain(const Graph& graph, const Target& target,
                                                   const CompiledModel& like, DType precision,
                                                   Numerics numerics) {
  Options options = like.options();
  options.log_level = LogLevel::error;
  options.tune = Tune::none;
  // An engine's own graph has folded constants whose recipes can no longer be run.
  const Graph stated =
      rewrite(graph, [&](Rewriter& builder, const Node& node) -> std::optional<Value> {
        const Tensor* data = node.op.is<Constant>() ? nullptr : graph.data(node.output());
        if (data == nullptr) return std::nullopt;
        const std::string name =
            graph.literal(node.output()) ? "" : fmt::format("folded{}", node.output().id);
        return builder.constant(data->dense(graph.type(node.output()).dtype), name);
      });
  const Graph plain = fold_constants(assign_precision(remove_dead_code(stated), precision));
  return prepare({narrow_weights(plain), std::string(target.name()), numerics}, target, options,
                 false, false);
}

/// A graph that only runs while the engine is built, to choose its precisions.
std::shared_ptr<const CompiledModel> prepare_trial(Graph graph, Trial trial, const Target& target,
                                                   const CompileOptions& given) {
  Options options = given;
  options.log_level = LogLevel::error;
  options.tune = Tune::none;
  // Code from outside may only run on the engine's own device.
  const bool needs_device = any_of(graph.nodes(), [](const Node& node) {
    return node.op.is<ops::Custom>() || node.op.is<ops::Foreign>();
  });
  const bool is_present = target.obstacle(options).empty();
  const Target& planner =
      trial == Trial::as_target || (needs_device && is_present) ? target : cpu::target();
  auto model = prepare({std::move(graph), std::string(planner.name()), {false, given.strict_nan}},
                       planner, options, true);
  return is_present ? model : run_plan_on_cpu(*model);
}

void report_fates(const CompiledModel& model, const Log& log) {
  const std::vector<std::string> fates = describe_fates(model);
  std::string record = "\nWhat became of each call:";
  for (std::size_t i = 0; i < fates.size(); ++i) {
    const Origin& origin = model.graph().origins[i];
    record += fmt::format("\n  {}{}: {}", origin.call, place_in_brackets(origin), fates[i]);
  }
  log(LogLevel::verbose, "{}", record);
}

}  // namespace

std::shared_ptr<const CompiledModel> compile(Graph graph, const CompileOptions& options) {
  check_options(options);
  std::string name = options.target;
  if (name == "auto") name = target_obstacle("cuda", options).empty() ? "cuda" : "cpu";
  const Target& target = find_target(name);
  const Log log(options);
  report_idle_calls(graph, log);

  const auto build_trial = [&](Graph optimized, Trial trial) {
    return prepare_trial(std::move(optimized), trial, target, options);
  };
  EngineData data{optimize_in_precision(std::move(graph), options,
                                        target.abilities().half_precision, build_trial),
                  name, Numerics{options.precision == Precision::tf32, options.strict_nan},
                  options.metadata, options.call_structure};
  data.min_partition = options.fallback ? options.min_partition : 0;
  data.architecture = refit::with_precision(options.architecture, options.refinements);
  auto model = prepare_named(std::move(data), name, options, options.plan_only, options.fallback);
  if (log.shows(LogLevel::verbose)) report_fates(*model, log);
  return model;
}

std::shared_ptr<const CompiledModel> load(const std::filesystem::path& path, const Options& options,
                                          bool plan_only) {
  check_options(options);
  load_plugins(options.plugins);
  EngineData data = read_engine_file(path);
  const std::string name =
      options.target == "auto" ? target_for(data, path, options, plan_only) : options.target;
  return prepare_named(std::move(data), name, options, plan_only);
}

Engine Engine::load(const std::filesystem::path& path, const Options& options) {
  return Engine(tensorkiln::load(path, options));
}

std::shared_ptr<const CompiledModel> rebuild(Graph graph, const CompiledModel& like) {
  EngineData data = like.data();
  data.graph = std::move(graph);
  if (const BuiltModel* built = like.if_built()) {
    for (const auto& [problem, kernel] : built->choices()) data.choices[problem] = kernel;
  }
  // TensorRT's plans hold weights. One is used again only if its partition has the same ones.
  const Delegate* delegate = like.routines().delegate.get();
  data.foreign_plans = delegate != nullptr ? delegate->plans() : std::vector<ForeignPlan>();
  Options options = like.options();
  if (delegate == nullptr) options.tune = Tune::none;
  return prepare_named(std::move(data), target_name(like), options, false);
}

std::shared_ptr<const CompiledModel> compile_probe(Graph graph, const CompiledModel& like) {
  CompileOptions options;
  static_cast<Options&>(options) = like.options();
  return prepare_trial(std::move(graph), Trial::exact, like.target(), options);
}

std::shared_ptr<const CompiledModel> compile_plain(const Graph& graph, const CompiledModel& like,
                                                   DType precision) {
  return prepare_plain(graph, like.target(), like, precision, like.data().numerics);
}

std::shared_ptr<const CompiledModel> compile_reference(const Graph& graph,
                                                       const CompiledModel& like) {
  const bool needs_device = !like.routines().externals.empty() && !like.routines().delegate;
  const Target& target = needs_device ? like.target() : cpu::target();
  return prepare_plain(graph, target, like, DType::float32,
                       {false, like.data().numerics.strict_nan});
}

std::shared_ptr<const CompiledModel> run_plan_on_cpu(const CompiledModel& model) {
  return std::make_shared<const CompiledModel>(model.data(), model.routines(), cpu::target(),
                                               model.options());
}

int compile_cuda_kernels(const CompiledModel& model, int capability) {
  int count = 0;
  for (const Plan& plan : model.plans()) {
    count += cuda::compile_kernels(
        {plan, model.options(), model.data().numerics, {}, Log(model.options())}, capability);
  }
  return count;
}

void add_library_folders(const std::vector<std::string>& folders) {
  cuda::add_library_folders(folders);
}

}  // namespace tensorkiln
