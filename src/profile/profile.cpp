#include "profile/profile.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "compiler/report.h"
#include "ir/short_place.h"
#include "profile/limits.h"
#include "profile/work.h"
#include "support/progress.h"
#include "support/table.h"

namespace tensorkiln {
namespace {

/// Sets an executor's timer for a while.
class Timing {
 public:
  Timing(Executor& executor, StepTimer timer) : executor_(executor) {
    executor_.timer = std::move(timer);
  }
  Timing(const Timing&) = delete;
  Timing& operator=(const Timing&) = delete;
  ~Timing() { executor_.timer = nullptr; }

 private:
  Executor& executor_;
};

}  // namespace

Profile profile(Execution& execution, const std::function<void()>& call, int calls) {
  TK_REQUIRE(InputError, calls >= 1, "a profile needs 1 or more calls; got {}", calls);
  const CompiledModel& model = execution.model();
  const std::vector<const Step*> steps = all_steps(model);
  std::map<const Program*, std::size_t> first_steps;
  for (std::size_t plan = 0, first = 0; plan < model.plans().size(); ++plan) {
    first_steps[model.built().programs[plan].get()] = first;
    first += model.plans()[plan].steps.size();
  }

  Profile kernels(steps.size());
  std::vector<std::vector<double>> samples(steps.size());
  const auto add_run = [&](const Program& program, const Bindings& bindings,
                           const std::vector<double>& seconds) {
    for (std::size_t i = 0; i < seconds.size(); ++i) {
      const std::size_t step = first_steps.at(&program) + i;
      kernels[step].seconds += seconds[i];
      kernels[step].operations += count_operations(*steps[step], bindings);
      kernels[step].bytes += count_bytes(*steps[step], bindings);
    }
  };
  const Timing timing(execution.executor(), add_run);
  constexpr int kWarmUpCalls = 2;
  for (int i = -kWarmUpCalls; i < calls; ++i) {
    report_progress("profiling", i + kWarmUpCalls, calls + kWarmUpCalls);
    kernels.assign(steps.size(), {});
    call();
    for (std::size_t step = 0; step < steps.size() && i >= 0; ++step) {
      samples[step].push_back(kernels[step].seconds);
    }
  }

  const std::vector<std::string> names = model.built().kernels();
  for (std::size_t index = 0; index < steps.size(); ++index) {
    const Step& step = *steps[index];
    KernelProfile& kernel = kernels[index];
    std::sort(samples[index].begin(), samples[index].end());
    kernel.seconds = samples[index][calls / 2];
    kernel.index = static_cast<std::int64_t>(index);
    kernel.work = step.summary();
    kernel.result = Type{step.output.dtype, step.output.shape}.text();
    kernel.kernel = names[index];
    kernel.origins = map(step.origins, [&](std::int64_t id) { return model.graph().origins[id]; });
    kernel.memory_seconds = kernel.bytes / bytes_per_second(model);
    if (kernel.operations > 0) {
      kernel.compute_seconds = kernel.operations / operations_per_second(model, step.precision);
    }
  }
  std::erase_if(kernels, [](const KernelProfile& kernel) { return kernel.bytes == 0; });
  return kernels;
}

nlohmann::ordered_json to_json(const Profile& profile) {
  using Json = nlohmann::ordered_json;
  const auto encode_call = [](const Origin& origin) {
    return Json{{"operator", origin.call},
                {"module", origin.module},
                {"file", origin.file},
                {"line", origin.line}};
  };
  return map(profile, [&](const KernelProfile& kernel) {
    return Json{{"index", kernel.index},
                {"work", kernel.work},
                {"result", kernel.result},
                {"kernel", kernel.kernel},
                {"microseconds", kernel.seconds * 1e6},
                {"operations", kernel.operations},
                {"bytes", kernel.bytes},
                {"compute_microseconds", kernel.compute_seconds * 1e6},
                {"memory_microseconds", kernel.memory_seconds * 1e6},
                {"bound", kernel.bound()},
                {"efficiency", kernel.efficiency()},
                {"calls", map(kernel.origins, encode_call)}};
  });
}

std::string to_text(const Profile& profile) {
  const auto is_reference = [](const KernelProfile& kernel) {
    return kernel.kernel.find("reference") != std::string::npos;
  };
  Profile sorted = profile;
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const auto& a, const auto& b) { return a.seconds > b.seconds; });
  double total = 0;
  double least = 0;
  for (const KernelProfile& kernel : sorted) {
    total += kernel.seconds;
    least += std::max(kernel.compute_seconds, kernel.memory_seconds);
  }
  std::vector<std::vector<std::string>> rows{
      {"#", "us", "share", "of the limit", "work", "result", "kernel", "module", "line"}};
  for (const KernelProfile& kernel : sorted) {
    const Origin origin = kernel.origins.empty() ? Origin{} : kernel.origins[0];
    rows.push_back({std::to_string(kernel.index), fmt::format("{:.1f}", kernel.seconds * 1e6),
                    fmt::format("{:.1f}%", total > 0 ? 100 * kernel.seconds / total : 0),
                    fmt::format("{:.0f}% {}", 100 * kernel.efficiency(), kernel.bound()),
                    kernel.work, kernel.result, kernel.kernel + (is_reference(kernel) ? " !" : ""),
                    origin.module, file_and_line(origin)});
  }
  return table(rows) +
         fmt::format("{} kernels take {:.1f} us; at the limits they would take {:.1f}",
                     sorted.size(), total * 1e6, least * 1e6) +
         (any_of(sorted, is_reference) ? "\n! has no fast kernel, and runs as its scalar reference"
                                       : "");
}

}  // namespace tensorkiln
