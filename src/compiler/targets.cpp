#include "compiler/targets.h"

#include "compiler/compiler.h"
#include "targets/cpu/target.h"
#include "targets/cuda/target.h"

namespace tensorkiln {

const Target& find_target(const std::string& name) {
  if (tensorrt::is_target(name)) return cuda::target();
  for (const Target* target : {&cpu::target(), &cuda::target()}) {
    if (target->name() == name) return *target;
  }
  fail<InputError>("target must be one of auto, cpu, cuda, tensorrt; got '{}'", name);
}

Environment environment_of(const std::string& name) {
  if (tensorrt::is_target(name)) return tensorrt::resolve(name).environment();
  return {std::string(find_target(name).name())};
}

std::string target_name(const CompiledModel& model) {
  return model.routines().delegate ? model.data().target : std::string(model.target().name());
}

std::string target_obstacle(const std::string& name, const Options& options) {
  const std::string obstacle =
      tensorrt::is_target(name) ? find_obstacle(tensorrt::release_in(name), options) : "";
  return obstacle.empty() ? find_target(name).obstacle(options) : obstacle;
}

std::string target_for(const EngineData& data, const std::filesystem::path& path,
                       const Options& options, bool plan_only) {
  const bool is_tensorrt = tensorrt::is_target(data.target);
  const std::string obstacle = target_obstacle(data.target, options);
  if (obstacle.empty() || (is_tensorrt && plan_only)) return data.target;
  TK_REQUIRE(UnsupportedError, !is_tensorrt || tensorrt::adapter_finder(), "{}", obstacle);
  const bool has_gpu = is_tensorrt && target_obstacle("cuda", options).empty();
  Log{options}(LogLevel::warning, "{} was built for {}, but will run on the {}: {}", path.string(),
               data.target, has_gpu ? "CUDA target" : "CPU", obstacle);
  return has_gpu ? "cuda" : "cpu";
}

std::shared_ptr<const tensorrt::Partitions> cut_partitions(EngineData& data,
                                                           const std::string& name,
                                                           const Options& options,
                                                           tensorrt::Demands demands) {
  if (!tensorrt::is_target(name)) return nullptr;
  tensorrt::Release release = tensorrt::resolve(name);
  if (demands.builds) {
    const std::string obstacle = find_obstacle(release, options);
    TK_REQUIRE(UnsupportedError, obstacle.empty(), "{}", obstacle);
    const tensorrt::Release installed = tensorrt::find_adapter(release.is_rtx)->release();
    if (!installed.reads(release)) {
      Log{options}(LogLevel::warning,
                   "The model is planned for {}, which is installed, not for {}.",
                   installed.title(), release.title());
      release = installed;
    }
  }
  data.target = release.target();
  return std::make_shared<const tensorrt::Partitions>(data, release, options, demands);
}

}  // namespace tensorkiln
