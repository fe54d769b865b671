#include "runtime/compiled_model.h"

#include "ir/short_place.h"
#include "support/progress.h"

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

std::vector<bool> find_open_outputs(const Graph& graph) {
  Bindings given(graph.symbols.size(), kUnbound);
  for (const Port& input : graph.inputs()) {
    for (const Dim& size : graph.type(input.value).shape) {
      for (const std::int64_t id : size.symbols()) given[id] = 0;
    }
  }
  return map(graph.outputs, [&](const Port& output) {
    return !all_of(graph.type(output.value).shape,
                   [&](const Dim& size) { return size.is_bound(given); });
  });
}

/// Such as "#3 conv+add+max layer1.0.conv1 (resnet.py:92)".
std::string step_name(const Graph& graph, const Step& step, std::size_t number) {
  const Origin origin = step.origins.empty() ? Origin{} : graph.origins[step.origins[0]];
  const bool has_module = origin.line > 0 && !origin.module.empty();
  return fmt::format("#{} {}{}{}", number, step.summary(), has_module ? " " + origin.module : "",
                     place_in_brackets(origin));
}

Held upload(const Tensor& constant, Device device, Executor& executor) {
  Held held{constant.view(), constant.owner};
  if (device == Device{} || constant.elements() == 0) {
    held.view.device = device;
    return held;
  }
  const std::shared_ptr<void> memory = executor.allocate(constant.span_bytes());
  held = {{memory.get(), constant.dtype, constant.sizes, constant.strides, device}, memory};
  executor.copy(constant.view(), held.view, nullptr);
  executor.wait(nullptr);
  return held;
}

}  // namespace

CompiledModel::CompiledModel(EngineData data, Routines routines, const Target& target,
                             Options options)
    : data_(std::move(data)),
      routines_(std::move(routines)),
      target_(target),
      options_(std::move(options)),
      inputs_(describe(graph(), graph().inputs())),
      outputs_(describe(graph(), graph().outputs)),
      open_outputs_(find_open_outputs(graph())) {}

std::vector<std::string> CompiledModel::requirements() const {
  std::vector<std::string> names;
  for (const Op& op : routines_.externals) {
    const auto* custom = op.as<ops::Custom>();
    const std::string& name = custom != nullptr ? custom->kernel : op.as<ops::Foreign>()->runtime;
    if (!contains(names, name)) names.push_back(name);
  }
  return names;
}

const BuiltModel& CompiledModel::built() const {
  const std::lock_guard lock(mutex_);
  if (built_) return *built_;
  const std::string obstacle = target_.obstacle(options_);
  TK_REQUIRE(DeviceError, obstacle.empty(), "the {} target cannot run here: {}", target_.name(),
             obstacle);
  auto built = std::make_unique<BuiltModel>();
  for (const Op& op : routines_.externals) {
    if (const auto* custom = op.as<ops::Custom>()) {
      built->externals.emplace_back(find_kernel(*custom, device(), options_));
    } else if (const Delegate* delegate = routines_.delegate.get();
               delegate != nullptr && delegate->runtime() == op.as<ops::Foreign>()->runtime) {
      built->externals.emplace_back(delegate->kernel(*op.as<ops::Foreign>(), device()));
    } else {
      built->externals.emplace_back(find_program(*op.as<ops::Foreign>(), device()));
    }
  }
  std::size_t first_step = 0;
  for (const Plan& plan : plans()) {
    report_progress("preparing kernels", std::ssize(built->programs), std::ssize(plans()));
    const auto name_step = [&](std::size_t step) {
      return step_name(graph(), plan.steps[step], first_step + step);
    };
    built->programs.push_back(
        target_.build({plan, options_, data_.numerics, data_.choices, Log(options_), name_step}));
    first_step += plan.steps.size();
  }
  if (!routines_.constants.empty()) {
    const std::unique_ptr<Executor> executor = built->programs.front()->executor();
    built->constants = map(routines_.constants,
                           [&](const Tensor& each) { return upload(each, device(), *executor); });
  }
  if (data_.file) data_.file->release_pages();
  built_ = std::move(built);
  return *built_;
}

const BuiltModel* CompiledModel::if_built() const {
  const std::lock_guard lock(mutex_);
  return built_.get();
}

void CompiledModel::save(const std::filesystem::path& path) const {
  EngineData data = data_;
  if (const BuiltModel* built = if_built()) {
    // Choices from other machines stay, so that one file can be tuned for several.
    for (const auto& [problem, kernel] : built->choices()) data.choices[problem] = kernel;
  }
  if (routines_.delegate) {
    std::vector<ForeignPlan> plans = routines_.delegate->plans();
    if (!plans.empty()) data.foreign_plans = std::move(plans);
  }
  write_engine_file(path, data);
}

}  // namespace tensorkiln
