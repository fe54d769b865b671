#include "targets/cuda/run/recording.h"

#include <optional>
#include <utility>

#include "targets/cuda/run/capture_permit.h"

namespace tensorkiln::cuda {

Graphs requested_graphs() {
  return environment_choice<Graphs>("TENSORKILN_CUDA_GRAPHS").value_or(Graphs::safe);
}

Recording::Recording(const CudaProgram& program, const Frame& frame, Graphs graphs)
    : program_(&program) {
  Piece whole{0, frame.plan.steps.size()};
  if (graphs == Graphs::off || (program.calls_library() && try_to_capture(whole, frame, graphs))) {
    pieces_.push_back(std::move(whole));
    return;
  }
  for (std::size_t begin = 0, end = 0; begin < whole.end; begin = end) {
    const bool calls_library = program.calls_library(begin);
    while (end < whole.end && program.calls_library(end) == calls_library) ++end;
    calls_library ? pieces_.push_back({begin, end}) : assemble({begin, end}, frame);
  }
}

bool Recording::try_to_capture(Piece& piece, Frame frame, Graphs graphs) {
  const Gpu& gpu = program_->resources().gpu();
  frame.port_uses = &piece.port_uses;
  try {
    const std::unique_lock permit = permit_to_capture();
    if (!permit && graphs != Graphs::whole) return false;
    piece.graph = gpu.capture(frame.stream, [&] { launch_steps(piece, frame); });
  } catch (const CaptureSpoiled&) {
    count_unknown_thread();
    return false;
  }
  piece.executable = gpu.instantiate(piece.graph.get());
  retained_ = std::move(frame.retained);
  return true;
}

void Recording::assemble(Piece piece, Frame frame) {
  const Gpu& gpu = program_->resources().gpu();
  KernelChain chain(gpu);
  frame.chain = &chain;
  frame.port_uses = &piece.port_uses;
  launch_steps(piece, frame);
  if (chain.is_empty()) return;
  piece.graph = chain.graph();
  piece.executable = gpu.instantiate(piece.graph.get());
  pieces_.push_back(std::move(piece));
}

void Recording::launch_steps(const Piece& piece, Frame& frame) const {
  for (std::size_t step = piece.begin; step < piece.end; ++step) program_->launch_step(step, frame);
}

void Recording::launch(const std::vector<void*>& ports, CUstream stream,
                       const std::function<Frame()>& make_frame) {
  std::optional<Frame> frame;
  for (Piece& piece : pieces_) {
    if (piece.executable) {
      piece.aim_at(ports);
      TK_DRIVER(cuGraphLaunch, piece.executable.get(), stream);
      continue;
    }
    if (!frame) frame.emplace(make_frame());
    launch_steps(piece, *frame);
  }
  if (!frame || frame->retained == retained_) return;
  // A library has made new plans, and the old ones must outlive their kernels.
  if (!retained_.empty()) TK_DRIVER(cuStreamSynchronize, stream);
  retained_ = std::move(frame->retained);
}

// This saves copying the caller's tensors. Launches that are already queued keep their arguments.
void Recording::Piece::aim_at(const std::vector<void*>& ports) {
  for (PortUse& use : port_uses) {
    bool moved = false;
    for (const PortUse::Pointer& pointer : use.pointers) {
      const std::uint64_t address = address_of(ports[pointer.port]) + pointer.offset;
      moved |= std::exchange(use.arguments[pointer.argument], address) != address;
    }
    if (!moved) continue;
    void* parameters = use.arguments.data();
    CUDA_KERNEL_NODE_PARAMS launch = use.launch;
    launch.kernelParams = &parameters;
    launch.extra = nullptr;
    TK_DRIVER(cuGraphExecKernelNodeSetParams, executable.get(), use.node, &launch);
  }
}

}  // namespace tensorkiln::cuda
