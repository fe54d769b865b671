#include <utility>

#include "ops/gather.h"
#include "plan/memory.h"
#include "support/recent.h"
#include "targets/cuda/device/index_fault.cuh"
#include "targets/cuda/run/timed_run.h"
#include "targets/cuda/run/transfer.h"

namespace tensorkiln::cuda {
namespace {

constexpr std::size_t kShapesKept = 16;

/// The whole plan at one shape, as a CUDA graph.
struct Recording {
  std::vector<std::shared_ptr<const void>> retained;
  Handle<CUgraph> graph;
  Handle<CUgraphExec> executable;
  std::vector<PortUse> port_uses;

  /// Points the graph at the caller's tensors, which saves copying them. Launches that are already
  /// queued keep their arguments.
  void aim_at(const std::vector<void*>& ports) {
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
};

class CudaExecutor final : public Executor {
 public:
  explicit CudaExecutor(Resources& resources) : resources_(resources), gpu_(resources.gpu()) {
    const Gpu::Scope scope(gpu_);
    capture_stream_ = gpu_.make_stream();
    finished_ = gpu_.make_event(CU_EVENT_DISABLE_TIMING);
    index_fault_ = std::static_pointer_cast<IndexFault>(gpu_.allocate_mapped(sizeof(IndexFault)));
    *index_fault_ = {};
  }

  CudaExecutor(const CudaExecutor&) = delete;
  CudaExecutor& operator=(const CudaExecutor&) = delete;
  ~CudaExecutor() override { TK_FUNCTION(driver, cuEventSynchronize)(finished_.get()); }

  /// The scratch memory may still be in use on the stream of the last run.
  void begin(void* stream) override {
    const Gpu::Scope scope(gpu_);
    raise_index_fault("in an earlier call, whose results are therefore wrong, ");
    results_are_on_host_ = false;
    has_launched_ = false;
    CUstreamCaptureStatus status{};
    TK_DRIVER(cuStreamIsCapturing, static_cast<CUstream>(stream), &status);
    caller_captures_ = status != CU_STREAM_CAPTURE_STATUS_NONE;
    if (!caller_captures_ && (stream != last_stream_ || stream == CU_STREAM_PER_THREAD)) {
      TK_DRIVER(cuStreamWaitEvent, static_cast<CUstream>(stream), finished_.get(), 0);
    }
  }

  void end(void* stream) override {
    if (caller_captures_) return;
    const Gpu::Scope scope(gpu_);
    TK_DRIVER(cuEventRecord, finished_.get(), static_cast<CUstream>(stream));
    last_stream_ = stream;
    if (results_are_on_host_) raise_index_fault("");
  }

  void run(const Program& any, const Bindings& bindings, const std::vector<void*>& ports,
           void* stream) override {
    const auto& program = static_cast<const CudaProgram&>(any);
    const Gpu::Scope scope(gpu_);
    if (caller_captures_) {
      // The caller's graph may be replayed at any time, so it gets memory that nothing else uses.
      const Placement placement = place_buffers(program.resources().plan(), bindings);
      const Memory arena = gpu_.allocate(arena_bytes(program, placement, bindings));
      Frame frame =
          make_frame(program, placement, arena, bindings, ports, static_cast<CUstream>(stream));
      program.launch(frame);
      lent_.push_back(arena);
      for (const std::weak_ptr<void>& held : staging_) lent_.push_back(held.lock());
      lent_.insert(lent_.end(), frame.retained.begin(), frame.retained.end());
      return;
    }
    Recording& recording =
        recordings_.try_emplace(&program, kShapesKept).first->second.get(bindings, [&] {
          return record(program, bindings, ports, static_cast<CUstream>(stream));
        });
    has_launched_ = true;
    if (timer) {
      Frame frame = make_frame(program, place_buffers(program.resources().plan(), bindings), arena_,
                               bindings, ports, capture_stream_.get());
      return timer(program, bindings, timed_run(program, frame, static_cast<CUstream>(stream)));
    }
    recording.aim_at(ports);
    TK_DRIVER(cuGraphLaunch, recording.executable.get(), static_cast<CUstream>(stream));
  }

  std::shared_ptr<void> allocate(std::int64_t bytes) override {
    const Gpu::Scope scope(gpu_);
    Memory memory = gpu_.allocate(bytes);
    std::erase_if(staging_, [](const std::weak_ptr<void>& held) { return held.expired(); });
    staging_.push_back(memory);
    return memory;
  }

  void copy(const TensorView& from, const TensorView& to, void* stream) override {
    const Gpu::Scope scope(gpu_);
    TK_REQUIRE(
        InputError, !caller_captures_ || to.device != Device{},
        "a CUDA graph cannot hold this call, because the host must wait for a result, a size "
        "or a branch");
    transfer(from, to, static_cast<CUstream>(stream), resources_);
    results_are_on_host_ |= to.device == Device{};
  }

  void wait(void* stream) override {
    const Gpu::Scope scope(gpu_);
    TK_DRIVER(cuStreamSynchronize, static_cast<CUstream>(stream));
    raise_index_fault("");
  }

 private:
  void raise_index_fault(std::string_view preamble) {
    if (static_cast<volatile IndexFault&>(*index_fault_).size_plus_one == 0) return;
    // A run that goes on could report again, and the next call would be blamed.
    TK_DRIVER(cuEventSynchronize, finished_.get());
    const IndexFault fault = std::exchange(*index_fault_, {});
    fail<InputError>("{}{}", preamble,
                     ops::describe_bad_index(fault.index, fault.size_plus_one - 1));
  }

  std::int64_t arena_bytes(const CudaProgram& program, const Placement& placement,
                           const Bindings& bindings) {
    return placement.bytes + program.workspace_bytes(bindings, handles_);
  }

  Frame make_frame(const CudaProgram& program, const Placement& placement, const Memory& arena,
                   const Bindings& bindings, const std::vector<void*>& ports, CUstream stream) {
    auto* start = static_cast<std::byte*>(arena.get());
    const Plan& plan = program.resources().plan();
    Frame frame{plan, bindings, stream, handles_, {}, start + placement.bytes};
    frame.index_fault = index_fault_.get();
    for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
      const int port = plan.buffers[i].port;
      frame.buffers.push_back(port >= 0 ? ports[port] : start + placement.offsets[i]);
    }
    return frame;
  }

  Recording record(const CudaProgram& program, const Bindings& bindings,
                   const std::vector<void*>& ports, CUstream stream) {
    // What follows may drop a graph or the arena that the last run still uses.
    if (has_launched_) TK_DRIVER(cuEventRecord, finished_.get(), stream);
    TK_DRIVER(cuEventSynchronize, finished_.get());
    const Placement placement = place_buffers(program.resources().plan(), bindings);
    if (const std::int64_t bytes = arena_bytes(program, placement, bindings); bytes > capacity_) {
      for (auto& item : recordings_) item.second.clear();
      capacity_ = -1;
      arena_.reset();
      arena_ = gpu_.allocate(bytes);
      capacity_ = bytes;
    }
    Recording recording;
    Frame frame = make_frame(program, placement, arena_, bindings, ports, capture_stream_.get());
    frame.port_uses = &recording.port_uses;
    recording.graph = gpu_.capture(frame.stream, [&] { program.launch(frame); });
    recording.executable = gpu_.instantiate(recording.graph.get());
    recording.retained = std::move(frame.retained);
    return recording;
  }

  Resources& resources_;  ///< For the kernel that copies.
  const Gpu& gpu_;
  Handle<CUstream> capture_stream_;
  Handle<CUevent> finished_;
  LibraryHandles handles_;
  void* last_stream_ = nullptr;
  bool caller_captures_ = false;
  bool has_launched_ = false;  ///< In this call.
  bool results_are_on_host_ = false;
  std::shared_ptr<IndexFault> index_fault_;
  Memory arena_;
  std::int64_t capacity_ = -1;
  std::map<const Program*, Recent<Bindings, Recording>> recordings_;
  std::vector<std::weak_ptr<void>> staging_;       ///< What `allocate` has given out.
  std::vector<std::shared_ptr<const void>> lent_;  ///< To graphs of the caller's.
};

}  // namespace

std::unique_ptr<Executor> CudaProgram::executor() const {
  return std::make_unique<CudaExecutor>(resources_);
}

}  // namespace tensorkiln::cuda
