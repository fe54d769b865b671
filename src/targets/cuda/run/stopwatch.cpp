#include "targets/cuda/run/stopwatch.h"

#include "plan/memory.h"

// The name without a version, which drivers before 12.8 have too.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float*, CUevent, CUevent);  // NOLINT

namespace tensorkiln::cuda {

Stopwatch::Stopwatch(const Gpu& gpu, const Plan& plan, LibraryHandles& handles)
    : gpu_(gpu),
      plan_(plan),
      handles_(handles),
      stream_(gpu.make_stream()),
      start_(gpu.make_event(CU_EVENT_DEFAULT)),
      stop_(gpu.make_event(CU_EVENT_DEFAULT)) {}

Frame Stopwatch::make_frame(const Step& step, const StepKernels& kernels) {
  std::vector<Operand> operands = step.reads();
  operands.push_back(step.output);
  std::map<int, std::int64_t> offsets;
  std::int64_t bytes = 0;
  for (const Operand& operand : operands) {
    if (plan_.is_constant(operand) || !offsets.try_emplace(operand.buffer, bytes).second) continue;
    bytes += round_up(plan_.buffers[operand.buffer].bytes.at(plan_.tuned), kBufferAlignment);
  }
  const std::int64_t needed = bytes + kernels.workspace_bytes(plan_.tuned, handles_);
  if (needed > capacity_) {
    capacity_ = -1;
    memory_.reset();
    memory_ = gpu_.allocate(needed);
    capacity_ = needed;
    // An ordinary number in every floating-point type. Zeros would run unrealistically fast.
    constexpr unsigned char kFill = 0x2d;
    TK_DRIVER(cuMemsetD8Async, address_of(memory_.get()), kFill, needed, stream_.get());
  }
  auto* start = static_cast<std::byte*>(memory_.get());
  Frame frame{
      plan_,        plan_.tuned, stream_.get(), handles_, std::vector<void*>(plan_.buffers.size()),
      start + bytes};
  for (const auto& [buffer, offset] : offsets) frame.buffers[buffer] = start + offset;
  return frame;
}

double Stopwatch::replay(CUgraphExec graph) {
  // The first launch keeps the GPU busy while the host submits the one that is timed.
  TK_DRIVER(cuGraphLaunch, graph, stream_.get());
  TK_DRIVER(cuEventRecord, start_.get(), stream_.get());
  TK_DRIVER(cuGraphLaunch, graph, stream_.get());
  TK_DRIVER(cuEventRecord, stop_.get(), stream_.get());
  TK_DRIVER(cuEventSynchronize, stop_.get());
  float milliseconds = 0;
  TK_DRIVER(cuEventElapsedTime, &milliseconds, start_.get(), stop_.get());
  return milliseconds * 1000.0;
}

double Stopwatch::time(const Step& step, const StepKernels& kernels) {
  constexpr int kRuns = 12;
  constexpr double kLongEnough = 2000;
  Frame frame = make_frame(step, kernels);
  const Handle<CUgraph> graph = gpu_.capture(stream_.get(), [&] {
    for (int run = 0; run < kRuns; ++run) kernels.launch(frame);
  });
  const Handle<CUgraphExec> executable = gpu_.instantiate(graph.get());
  double best = replay(executable.get());
  for (int round = 0; round < 2 && best < kLongEnough; ++round) {
    best = std::min(best, replay(executable.get()));
  }
  return best / kRuns;
}

}  // namespace tensorkiln::cuda
