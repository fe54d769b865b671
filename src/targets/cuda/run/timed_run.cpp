#include "targets/cuda/run/timed_run.h"

namespace tensorkiln::cuda {
namespace {

void launch_stamp(const Function& stamp, void* time, const Gpu& gpu, CUstream stream) {
  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const unsigned attributes = gpu.machine().capability >= 90 ? 1 : 0;
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, stream, &overlap, attributes};
  void* parameters = &time;
  TK_DRIVER(cuLaunchKernelEx, &config, stamp.entry, &parameters, nullptr);
}

}  // namespace

// Events between the kernels would stop them from overlapping, and take longer than most of them.
std::vector<double> timed_run(const CudaProgram& program, Frame& frame, CUstream stream) {
  constexpr std::size_t kIdleStamps = 9;  // These come first, and show what a stamp itself takes.
  const Gpu& gpu = program.resources().gpu();
  const auto stamp = program.resources().function("#include \"stamp.cuh\"\n");
  const std::size_t steps = frame.plan.steps.size();
  std::vector<std::int64_t> times(kIdleStamps + steps);
  const std::int64_t bytes = std::ssize(times) * bytes_of(DType::int64);
  const Memory memory = gpu.allocate(bytes);

  const Handle<CUgraph> graph = gpu.capture(frame.stream, [&] {
    for (std::size_t i = 0; i < times.size(); ++i) {
      if (i >= kIdleStamps) program.launch_step(i - kIdleStamps, frame);
      launch_stamp(*stamp, static_cast<std::int64_t*>(memory.get()) + i, gpu, frame.stream);
    }
  });
  const Handle<CUgraphExec> executable = gpu.instantiate(graph.get());
  // The first launch of a graph also uploads it.
  for (int run = 0; run < 2; ++run) TK_DRIVER(cuGraphLaunch, executable.get(), stream);
  TK_DRIVER(cuMemcpyDtoHAsync, times.data(), address_of(memory.get()), bytes, stream);
  TK_DRIVER(cuStreamSynchronize, stream);

  const std::int64_t idle = (times[kIdleStamps - 1] - times[4]) / std::int64_t{kIdleStamps - 5};
  std::vector<double> seconds;
  for (std::size_t i = kIdleStamps; i < times.size(); ++i) {
    seconds.push_back(
        1e-9 * static_cast<double>(std::max<std::int64_t>(times[i] - times[i - 1] - idle, 0)));
  }
  return seconds;
}

}  // namespace tensorkiln::cuda
