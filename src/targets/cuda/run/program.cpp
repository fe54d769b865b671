#include "targets/cuda/run/program.h"

#include <set>

#include "support/parallel.h"
#include "targets/cuda/api/nvrtc.h"
#include "targets/cuda/backend.h"

namespace tensorkiln::cuda {

CudaProgram::CudaProgram(const BuildRequest& request)
    : resources_(Gpu::get(request.options.device), request.plan, request.options.cache_dir) {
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
  for (const StepKernels* step : steps_with_work(bindings)) {
    most = std::max(most, step->workspace_bytes(bindings, handles));
  }
  return most;
}

void CudaProgram::launch(Frame& frame) const {
  for (const StepKernels* step : steps_with_work(frame.bindings)) step->launch(frame);
}

std::vector<const StepKernels*> CudaProgram::steps_with_work(const Bindings& bindings) const {
  std::vector<const StepKernels*> steps;
  for (std::size_t i = 0; i < selection_.steps.size(); ++i) {
    const Shape& shape = resources_.plan().steps[i].output.shape;
    if (!contains(sizes_at(shape, bindings), 0)) steps.push_back(&selection_.steps[i]);
  }
  return steps;
}

std::string find_obstacle(int device) {
  try {
    Gpu::require(device);
    toolchain_fingerprint();  // Opens NVRTC, which nothing runs without.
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
  std::set<std::string> distinct;
  std::set<std::string> names;
  for (const Step& step : request.plan.steps) {
    const Candidates candidates =
        find_candidates({request.plan, step, machine, request.numerics, request.options});
    for (const Candidate& candidate : candidates) {
      const bool is_end = &candidate == &candidates.front() || &candidate == &candidates.back();
      if (!names.insert(candidate.name).second && !is_end) continue;
      for (const Part& part : candidate.parts) distinct.insert(part.source);
    }
  }
  distinct.erase("");
  const std::vector sources(distinct.begin(), distinct.end());
  const DiskCache cache(request.options.cache_dir, "kernels");
  run_in_parallel(std::ssize(sources),
                  [&](std::int64_t index) { compile_source(sources[index], capability, cache); });
  return static_cast<int>(sources.size());
}

}  // namespace tensorkiln::cuda
