#include "compiler/compiler.h"

#include "compiler/plugins/loader.h"
#include "compiler/report.h"
#include "compiler/stages.h"
#include "passes/passes.h"
#include "targets/cpu/target.h"
#include "targets/cuda/target.h"

namespace tensorkiln {
namespace {

const Target& find_target(const std::string& name) {
  for (const Target* target : {&cpu::target(), &cuda::target()}) {
    if (target->name() == name) return *target;
  }
  fail<InputError>("target must be one of auto, cpu, cuda; got '{}'", name);
}

void check_options(const Options& options) {
  TK_REQUIRE(InputError, options.device >= 0, "device must be 0 or more; got {}", options.device);
  TK_REQUIRE(InputError, options.threads >= 0, "threads must be 0 or more; got {}",
             options.threads);
  TK_REQUIRE(InputError, options.workspace >= 0, "workspace must be 0 or more; got {}",
             options.workspace);
}

std::optional<DType> storage_precision(std::optional<Precision> precision) {
  if (!precision) return std::nullopt;
  if (precision == Precision::fp16) return DType::float16;
  return precision == Precision::bf16 ? DType::bfloat16 : DType::float32;
}

std::shared_ptr<const CompiledModel> prepare(EngineData data, const Target& target,
                                             const Options& options, bool plan_only = false) {
  const Log log(options);
  const auto plan = [&](Graph stretch) {
    return make_plan(target.lower(std::move(stretch), data.numerics, log), target.abilities(), log);
  };
  Routines routines = make_routines(data.graph, plan, log);
  auto model =
      std::make_shared<const CompiledModel>(std::move(data), std::move(routines), target, options);
  if (!plan_only && (options.tune != Tune::none || target.obstacle(options).empty())) {
    model->built();
  }
  log(LogLevel::info, "Planned {} kernels for {}", all_steps(*model).size(),
      to_string(model->device()));
  return model;
}

void report_fates(const CompiledModel& model, const Log& log) {
  const std::vector<std::string> fates = describe_fates(model);
  std::string record = "\nWhat became of each call:";
  for (std::size_t i = 0; i < fates.size(); ++i) {
    const Origin& origin = model.graph().origins[i];
    const std::string file = std::filesystem::path(origin.file).filename();
    const std::string place = file.empty()       ? ""
                              : origin.line == 0 ? fmt::format(" ({}, {})", file, origin.function)
                                                 : fmt::format(" ({}:{})", file, origin.line);
    record += fmt::format("\n  {}{}: {}", origin.call, place, fates[i]);
  }
  log(LogLevel::verbose, "{}", record);
}

}  // namespace

std::string target_obstacle(const std::string& name, const Options& options) {
  return find_target(name).obstacle(options);
}

std::shared_ptr<const CompiledModel> compile(Graph graph, const CompileOptions& options) {
  check_options(options);
  std::string name = options.target;
  if (name == "auto") name = target_obstacle("cuda", options).empty() ? "cuda" : "cpu";
  const Target& target = find_target(name);
  const Log log(options);

  EngineData data{
      optimize(std::move(graph), storage_precision(options.precision), log, options.strict_nan),
      name, Numerics{options.precision == Precision::tf32, options.strict_nan}, options.metadata,
      options.call_structure};
  auto model = prepare(std::move(data), target, options, options.plan_only);
  if (log.shows(LogLevel::verbose)) report_fates(*model, log);
  return model;
}

std::shared_ptr<const CompiledModel> load(const std::filesystem::path& path, const Options& options,
                                          bool plan_only) {
  check_options(options);
  load_plugins(options.plugins);
  EngineData data = read_engine_file(path);
  std::string name = options.target;
  if (name == "auto") {
    name = data.target;
    if (const std::string obstacle = target_obstacle(name, options); !obstacle.empty()) {
      const Log log(options);
      log(LogLevel::warning, "{} was built for {}, but will run on the CPU: {}", path.string(),
          name, obstacle);
      name = "cpu";
    }
  }
  return prepare(std::move(data), find_target(name), options, plan_only);
}

Engine Engine::load(const std::filesystem::path& path, const Options& options) {
  return Engine(tensorkiln::load(path, options));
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
