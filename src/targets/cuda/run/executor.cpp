#include <optional>
#include <utility>

#include "ops/gather.h"
#include "ops/scatter.h"
#include "plan/memory.h"
#include "support/recent.h"
#include "targets/cuda/device/index_fault.cuh"
#include "targets/cuda/run/capture_permit.h"
#include "targets/cuda/run/recording.h"
#include "targets/cuda/run/timed_run.h"
#include "targets/cuda/run/transfer.h"

namespace tensorkiln::cuda {
namespace {

constexpr std::size_t kShapesKept = 16;
constexpr std::string_view kEarlierCall = "in an earlier call, whose results are therefore wrong, ";

bool reads_indices(const Step& step) {
  return step.as<ops::Gather>() != nullptr || step.as<ops::Scatter>() != nullptr;
}

/// What is kept for one shape.
struct Prepared {
  Placement placement;
  Recording recording;
  bool reads_indices;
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
  ~CudaExecutor() override {
    gpu_.release([&] { TK_FUNCTION(driver, cuEventSynchronize)(finished_.get()); });
  }

  /// The scratch memory may still be in use on the stream of the last run.
  void begin(void* stream) override {
    count_this_thread();
    const Gpu::Scope scope(gpu_);
    raise_index_fault(kEarlierCall);
    results_are_on_host_ = false;
    has_launched_ = false;
    CUstreamCaptureStatus status{};
    TK_DRIVER(cuStreamIsCapturing, static_cast<CUstream>(stream), &status);
    caller_captures_ = status != CU_STREAM_CAPTURE_STATUS_NONE;
    stream_ = static_cast<CUstream>(stream);
    if (caller_captures_) return;
    // A new stream may have the handle of a destroyed one whose work is still running.
    unsigned long long id = 0;
    TK_DRIVER(cuStreamGetId, *stream_, &id);
    if (id != last_stream_id_ || stream == CU_STREAM_PER_THREAD) {
      TK_DRIVER(cuStreamWaitEvent, *stream_, finished_.get(), 0);
    }
    last_stream_id_ = id;
  }

  void end(void* stream) override {
    stream_.reset();
    if (caller_captures_) return;
    const Gpu::Scope scope(gpu_);
    TK_DRIVER(cuEventRecord, finished_.get(), static_cast<CUstream>(stream));
    if (results_are_on_host_) raise_index_fault("");
  }

  Outcome outcome() override {
    if (may_fault_) {
      const Gpu::Scope scope(gpu_);
      const CUresult state = TK_FUNCTION(driver, cuEventQuery)(finished_.get());
      if (state == CUDA_ERROR_NOT_READY) return Outcome::undecided;
      check(state, "cuEventQuery");
      may_fault_ = false;
    }
    return has_index_fault() ? Outcome::failed : Outcome::good;
  }

  void check_errors() override {
    const Gpu::Scope scope(gpu_);
    if (std::exchange(may_fault_, false)) TK_DRIVER(cuEventSynchronize, finished_.get());
    raise_index_fault(kEarlierCall);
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
      for (const Staging& each : staging_) lent_.push_back(each.user.lock());
      lent_.insert(lent_.end(), frame.retained.begin(), frame.retained.end());
      return;
    }
    Prepared& prepared =
        shapes_.try_emplace(&program, kShapesKept).first->second.get(bindings, [&] {
          return prepare(program, bindings, ports);
        });
    has_launched_ = true;
    may_fault_ |= prepared.reads_indices;
    const auto frame_on = [&](CUstream on) {
      return make_frame(program, prepared.placement, arena_, bindings, ports, on);
    };
    auto* const queue = static_cast<CUstream>(stream);
    if (timer) {
      Frame frame = frame_on(capture_stream_.get());
      return timer(program, bindings, timed_run(program, frame, queue));
    }
    prepared.recording.launch(ports, queue, [&] { return frame_on(queue); });
  }

  std::shared_ptr<void> allocate(std::int64_t bytes) override {
    const Gpu::Scope scope(gpu_);
    const auto is_dropped = [](const Staging& each) { return each.user.expired(); };
    // Freeing does not promise to wait for the kernels that use the memory.
    if (!(stream_ && caller_captures_) && any_of(staging_, is_dropped)) {
      drain();
      std::erase_if(staging_, is_dropped);
    }
    const Memory memory = gpu_.allocate(bytes);
    const std::shared_ptr<void> user(std::make_shared<Memory>(memory), memory.get());
    staging_.push_back({memory, user});
    return user;
  }

  void copy(const TensorView& from, const TensorView& to, void* stream) override {
    const Gpu::Scope scope(gpu_);
    TK_REQUIRE(
        InputError, !caller_captures_ || to.device != Device{},
        "a CUDA graph cannot hold this call, because the host must wait for a result, a size "
        "or a branch");
    TK_REQUIRE(InputError, !caller_captures_ || from.device != Device{},
               "a CUDA graph cannot hold this call, because a tensor is in host memory");
    transfer(from, to, static_cast<CUstream>(stream), resources_);
    // A copy from the host has waited for the earlier calls, so their faults can be told apart.
    if (from.device == Device{} && !has_launched_) raise_index_fault(kEarlierCall);
    results_are_on_host_ |= to.device == Device{};
  }

  void wait(void* stream) override {
    const Gpu::Scope scope(gpu_);
    TK_DRIVER(cuStreamSynchronize, static_cast<CUstream>(stream));
    raise_index_fault("");
  }

 private:
  /// What `allocate` has given out. It outlives its user, whose work may still be queued.
  struct Staging {
    Memory memory;
    std::weak_ptr<void> user;
  };

  /// Waits for all that was queued, in this call too.
  void drain() {
    if (stream_) TK_DRIVER(cuEventRecord, finished_.get(), *stream_);
    TK_DRIVER(cuEventSynchronize, finished_.get());
  }

  bool has_index_fault() const {
    return static_cast<volatile IndexFault&>(*index_fault_).size_plus_one != 0;
  }

  void raise_index_fault(std::string_view preamble) {
    if (!has_index_fault()) return;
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

  Prepared prepare(const CudaProgram& program, const Bindings& bindings,
                   const std::vector<void*>& ports) {
    // What follows may drop a graph or the arena that the last run still uses.
    if (has_launched_) TK_DRIVER(cuEventRecord, finished_.get(), stream_.value());
    TK_DRIVER(cuEventSynchronize, finished_.get());
    const Placement placement = place_buffers(program.resources().plan(), bindings);
    if (const std::int64_t bytes = arena_bytes(program, placement, bindings); bytes > capacity_) {
      for (auto& item : shapes_) item.second.clear();
      capacity_ = -1;
      arena_.reset();
      arena_ = gpu_.allocate(bytes);
      capacity_ = bytes;
    }
    const Frame frame =
        make_frame(program, placement, arena_, bindings, ports, capture_stream_.get());
    return {placement, Recording(program, frame, graphs_), any_of(frame.plan.steps, reads_indices)};
  }

  Resources& resources_;  ///< For the kernel that copies.
  const Gpu& gpu_;
  Handle<CUstream> capture_stream_;
  Handle<CUevent> finished_;
  LibraryHandles handles_;
  std::optional<CUstream> stream_;  ///< During a call.
  std::optional<unsigned long long> last_stream_id_;
  Graphs graphs_ = requested_graphs();
  bool caller_captures_ = false;
  bool has_launched_ = false;  ///< In this call.
  bool results_are_on_host_ = false;
  bool may_fault_ = false;  ///< A run that reads indices may not have finished.
  std::shared_ptr<IndexFault> index_fault_;
  Memory arena_;
  std::int64_t capacity_ = -1;
  std::map<const Program*, Recent<Bindings, Prepared>> shapes_;
  std::vector<Staging> staging_;
  std::vector<std::shared_ptr<const void>> lent_;  ///< To graphs of the caller's.
};

}  // namespace

std::unique_ptr<Executor> CudaProgram::executor() const {
  return std::make_unique<CudaExecutor>(resources_);
}

}  // namespace tensorkiln::cuda
