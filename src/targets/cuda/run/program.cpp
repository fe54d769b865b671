#include "targets/cuda/run/program.h"

#include <set>

#include "support/parallel.h"
#include "targets/cuda/api/nvrtc.h"
#include "targets/cuda/api/versions.h"
#include "targets/cuda/backend.h"
#include "targets/cuda/run/capture_permit.h"

namespace tensorkiln::cuda {

CudaProgram::CudaProgram(const BuildRequest& request)
    : resources_(Gpu::get(request.options.device), request.plan, request.options.cache_dir),
      names_(request.plan.steps.size(), request.name_step) {
  count_this_thread();
  const Gpu::Scope scope(resources_.gpu());
  selection_ = select_kernels(request, resources_);
  resources_.drop_unused_functions();
  LibraryHandles handles;
  tuned_workspace_bytes_ = workspace_bytes(request.plan.tuned, handles);
}

std::vector<std::string> CudaProgram::kernels() const {
  return map(selection_.steps, [](const StepKernels& step) { return step.name(); });
}

std::int64_t CudaProgram::workspace_bytes(const Bindings& bindings, LibraryHandles& handles) const {
  std::int64_t most = 0;
  for (std::size_t step = 0; step < selection_.steps.size(); ++step) {
    if (!has_work(step, bindings)) continue;
    most = std::max(most, selection_.steps[step].workspace_bytes(bindings, handles));
  }
  return most;
}

bool CudaProgram::calls_library() const {
  return any_of(selection_.steps, [](const StepKernels& step) { return step.calls_library(); });
}

void CudaProgram::launch(Frame& frame) const {
  for (std::size_t step = 0; step < selection_.steps.size(); ++step) launch_step(step, frame);
}

void CudaProgram::launch_step(std::size_t step, Frame& frame) const {
  const StepNames::Range range(names_, step);
  frame.backwards = step % 2 == 1;
  if (has_work(step, frame.bindings)) selection_.steps[step].launch(frame);
}

bool CudaProgram::has_work(std::size_t step, const Bindings& bindings) const {
  return !contains(sizes_at(resources_.plan().steps[step].output.shape, bindings), 0);
}

std::string find_obstacle(int device) {
  try {
    require_compiler(Gpu::require(device).capability);
    return "";
  } catch (const DeviceError& error) {
    return error.what();
  }
}

std::unique_ptr<Program> build_program(const BuildRequest& request) {
  return std::make_unique<CudaProgram>(request);
}

int compile_kernels(const BuildRequest& request, int capability) {
  constexpr int kMultiprocessors = 132;
  const int shared_kibibytes = capability == 90 ? 227 : capability == 75 ? 64 : 99;
  const Machine machine{capability, kMultiprocessors, shared_kibibytes * 1024};
  // It narrows the candidates between the ends.
  const std::string prefix = environment_variable("TENSORKILN_KERNELS");
  std::set<std::string> distinct;
  std::set<std::string> names;
  for (const Step& step : request.plan.steps) {
    const Candidates candidates =
        find_candidates({request.plan, step, machine, request.numerics, request.options});
    for (const Candidate& candidate : candidates) {
      const bool is_end = &candidate == &candidates.front() || &candidate == &candidates.back();
      if (!is_end && !(candidate.name.starts_with(prefix) && names.insert(candidate.name).second))
        continue;
      for (const Part& part : candidate.parts) distinct.insert(part.source);
    }
  }
  distinct.erase("");
  const std::vector sources(distinct.begin(), distinct.end());
  const DiskCache cache(request.options.cache_dir, "kernels");
  run_in_parallel(
      std::ssize(sources),
      [&](std::int64_t index) { compile_source(sources[index], capability, cache); },
      "compiling kernels");
  return static_cast<int>(sources.size());
}

}  // namespace tensorkiln::cuda
