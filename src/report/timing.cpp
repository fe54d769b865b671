#include "report/timing.h"

#include "runtime/host_run.h"
#include "verify/host_runner.h"

namespace tensorkiln::report {

Profile profile_samples(const std::shared_ptr<const CompiledModel>& model, const Tensors& inputs) {
  constexpr int kCalls = 9;
  Execution execution(model);
  const auto run = [&](const Tensors& batch) { return run_on_host(execution, batch); };
  return profile(
      execution, [&] { verification::run_in_batches(*model, inputs, run); }, kCalls);
}

}  // namespace tensorkiln::report
