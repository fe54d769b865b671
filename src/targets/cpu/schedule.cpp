#include "targets/cpu/schedule.h"

#include <chrono>

namespace tensorkiln::cpu {
namespace {

Step with_static_sizes(Step step, const Bindings& bindings) {
  const auto bind = [&](Operand& operand) {
    operand.shape = to_shape(sizes_at(operand.shape, bindings));
    operand.strides = to_shape(sizes_at(operand.strides, bindings));
    operand.offset = operand.offset.at(bindings);
  };
  if (step.op) step.op = step.op->at(bindings);
  for (auto* operands : {&step.inputs, &step.prologue.operands, &step.epilogue.operands}) {
    for (Operand& operand : *operands) bind(operand);
  }
  bind(step.output);
  return step;
}

}  // namespace

Schedule::Schedule(const KernelRequest& request, const Bindings& bindings)
    : plan_(request.plan),
      placement_(place_buffers(plan_, bindings)),
      workspace_offset_(round_up(placement_.bytes, kBufferAlignment)),
      buffers_(plan_.buffers.size()) {
  for (const Step& step : plan_.steps) {
    kernels_.push_back(make_kernel(with_static_sizes(step, bindings), request));
    workspace_bytes_ = std::max(workspace_bytes_, kernels_.back()->scratch_bytes());
  }
}

std::vector<std::string> Schedule::kernel_names() const {
  return map(kernels_, [](const auto& kernel) { return kernel->name(); });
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
  using Clock = std::chrono::steady_clock;
  for (const auto& kernel : kernels_) {
    const auto start = seconds != nullptr ? Clock::now() : Clock::time_point();
    kernel->run(memory);
    if (seconds != nullptr)
      seconds->push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
}

}  // namespace tensorkiln::cpu
