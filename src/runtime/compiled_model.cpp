#include "runtime/compiled_model.h"

namespace tensorkiln {
namespace {

std::vector<TensorInfo> describe(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<TensorInfo> result;
  for (const Port& port : ports) {
    if (port.overwrites >= 0) continue;
    const Type& type = graph.type(port.value);
    result.push_back(
        {port.name, type.dtype, map(type.shape, [](const Dim& dim) {
           const Dim::Bounds bounds = dim.bounds();
           return AxisRange{std::max<std::int64_t>(bounds.min, 0), bounds.max, dim.opt()};
         })});
  }
  return result;
}

}  // namespace

CompiledModel::CompiledModel(EngineData data, Graph graph, Plan plan, const Target& target,
                             Options options)
    : data_(std::move(data)),
      graph_(std::move(graph)),
      plan_(std::move(plan)),
      target_(target),
      options_(std::move(options)),
      inputs_(describe(graph_, graph_.inputs())),
      outputs_(describe(graph_, graph_.outputs)) {}

const Program& CompiledModel::program() const {
  const std::lock_guard lock(mutex_);
  if (program_) return *program_;
  const std::string obstacle = target_.obstacle(options_);
  TK_REQUIRE(DeviceError, obstacle.empty(), "the {} target cannot run here: {}", target_.name(),
             obstacle);
  program_ = target_.build({plan_, options_, data_.numerics, data_.choices, Log(options_)});
  if (data_.file) data_.file->release_pages();
  return *program_;
}

const Program* CompiledModel::program_if_built() const {
  const std::lock_guard lock(mutex_);
  return program_.get();
}

void CompiledModel::save(const std::filesystem::path& path) const {
  EngineData data = data_;
  if (const Program* program = program_if_built()) {
    // Choices from other machines stay, so that one file can be tuned for several.
    for (const auto& [problem, kernel] : program->choices()) data.choices[problem] = kernel;
  }
  write_engine_file(path, data);
}

}  // namespace tensorkiln
