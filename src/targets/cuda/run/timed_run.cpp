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
  const Gpu& gpu = program.resources().gpu();
  const auto stamp = program.resources().function("#include \"stamp.cuh\"\n");
  const std::size_t steps = frame.plan.steps.size();
  std::vector<std::int64_t> times(steps + 2);
  const std::int64_t bytes = std::ssize(times) * bytes_of(DType::int64);
  const Memory memory = gpu.allocate(bytes);

  const Handle<CUgraph> graph = gpu.capture(frame.stream, [&] {
    for (std::size_t i = 0; i < times.size(); ++i) {
      if (i == 1) program.launch(frame);  // A run without stamps shows what they add.
      if (i > 1) program.launch_step(i - 2, frame);
      launch_stamp(*stamp, static_cast<std::int64_t*>(memory.get()) + i, gpu, frame.stream);
    }
  });
  const Handle<CUgraphExec> executable = gpu.instantiate(graph.get());
  // The first launch of a graph also uploads it.
  for (int run = 0; run < 2; ++run) TK_DRIVER(cuGraphLaunch, executable.get(), stream);
  TK_DRIVER(cuMemcpyDtoHAsync, times.data(), address_of(memory.get()), bytes, stream);
  TK_DRIVER(cuStreamSynchronize, stream);

  const auto between = [&](std::size_t from, std::size_t to) {
    return 1e-9 * static_cast<double>(times[to] - times[from]);
  };
  const double added = std::max(between(1, steps + 1) - between(0, 1), 0.0);
  std::vector<double> seconds(steps);
  for (std::size_t i = 0; i < steps; ++i) {
    const double stamped = between(i + 1, i + 2);
    seconds[i] = std::max(stamped - added / static_cast<double>(steps), stamped / 4);
  }
  return seconds;
}

}  // namespace tensorkiln::cuda
