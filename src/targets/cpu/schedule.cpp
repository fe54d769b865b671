#include "targets/cpu/schedule.h"

#include "support/progress.h"
#include "targets/cpu/products/chain.h"

namespace tensorkiln::cpu {
namespace {

Ints count_readers(const Plan& plan) {
  Ints readers(plan.buffers.size(), 0);
  for (const Step& step : plan.steps) {
    for (const Operand& operand : step.reads()) ++readers[operand.buffer];
  }
  return readers;
}

/// A step that needs memory as the chain does: for all that it reads until its result is written.
Step as_one_step(std::span<const Step> chain) {
  Step whole{.output = chain.back().output};
  for (std::size_t i = 0; i < chain.size(); ++i) {
    for (const Operand& operand : chain[i].reads()) {
      if (i == 0 || operand.buffer != chain[i - 1].output.buffer) whole.inputs.push_back(operand);
    }
  }
  return whole;
}

}  // namespace

Schedule::Schedule(const KernelRequest& request, const std::vector<std::string>& methods,
                   const Bindings& bindings)
    : plan_(request.plan), buffers_(plan_.buffers.size()) {
  std::vector<Step> steps =
      map(plan_.steps, [&](const Step& step) { return with_static_sizes(step, bindings); });
  const Ints readers = count_readers(plan_);
  Plan as_run;
  as_run.buffers = plan_.buffers;
  for (std::size_t i = 0; i < steps.size();) {
    poll_interrupt();
    Chain chain = make_chain(std::span(steps).subspan(i), readers, request);
    if (chain.kernel) {
      as_run.steps.push_back(as_one_step(std::span(steps).subspan(i, chain.steps)));
    } else {
      chain = {make_kernel(steps[i], request, methods[i]), 1};
      as_run.steps.push_back(std::move(steps[i]));
    }
    i += chain.steps;
    workspace_bytes_ = std::max(workspace_bytes_, chain.kernel->scratch_bytes());
    names_.insert(names_.end(), chain.steps, chain.kernel->name());
    kernels_.push_back(std::move(chain.kernel));
  }
  placement_ = place_buffers(as_run, bindings);
  workspace_offset_ = round_up(placement_.bytes, kBufferAlignment);
}

void Schedule::run(const std::vector<void*>& ports, std::byte* arena,
                   std::vector<double>* seconds) {
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    const Buffer& buffer = plan_.buffers[i];
    switch (buffer.kind) {
      case Buffer::Kind::constant: buffers_[i] = buffer.data.data; break;
      case Buffer::Kind::scratch: buffers_[i] = arena + placement_.offsets[i]; break;
      default: buffers_[i] = static_cast<std::byte*>(ports[buffer.port]);
    }
  }
  const Memory memory{buffers_.data(), arena + workspace_offset_, arena + workspace_offset_};
  for (const auto& kernel : kernels_) {
    if (seconds == nullptr) {
      kernel->run(memory);
    } else {
      std::ranges::copy(kernel->run_timed(memory), std::back_inserter(*seconds));
    }
  }
}

}  // namespace tensorkiln::cpu
