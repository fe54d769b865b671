#include <mutex>
#include <utility>

#include "support/recent.h"
#include "targets/cuda/kernels/cudnn_graph.h"
#include "targets/cuda/kernels/library_step.h"

namespace tensorkiln::cuda {
namespace {

cudnnHandle_t create_cudnn_handle() {
  // cuDNN asks that its first handle be made while no other thread is making one.
  static std::mutex mutex;
  static bool has_started = false;
  std::unique_lock lock(mutex);
  if (std::exchange(has_started, true)) lock.unlock();
  cudnnHandle_t handle = nullptr;
  TK_CUDNN(cudnnCreate, &handle);
  return handle;
}

cudnnHandle_t cudnn_handle(const Gpu& gpu, LibraryHandles& handles) {
  if (!handles.cudnn) handles.cudnn = gpu.borrow_handle(Library::cudnn, create_cudnn_handle);
  return static_cast<cudnnHandle_t>(handles.cudnn.get());
}

class CudnnConv final : public Kernel {
 public:
  CudnnConv(const LibraryStep& form, int rank, bool tensor_cores, std::int64_t workspace_limit,
            Resources& resources, LibraryHandles& handles)
      : gpu_(resources.gpu()),
        operands_(form, channels_last(form.split.core.output.rank()), resources),
        tensor_cores_(tensor_cores),
        workspace_limit_(workspace_limit) {
    const Bindings& tuned = resources.plan().tuned;
    const std::vector<Descriptor> engines = engines_for(tuned, handles);
    TK_REQUIRE(DeviceError, rank < std::ssize(engines), "cuDNN has no such engine");
    tuned_ = {tuned, make_plan(engines[rank], handles)};
  }

  std::int64_t workspace_bytes(const Bindings& bindings, LibraryHandles& handles) const override {
    return plan_for(bindings, handles)->workspace_bytes;
  }

  void launch(Frame& frame) const override {
    const std::shared_ptr<const ExecutionPlan> plan = plan_for(frame.bindings, frame.handles);
    Ints ids{kInput, kWeights, kOutput};
    std::vector<void*> pointers{operands_.input(frame), operands_.weights(frame),
                                operands_.output(frame)};
    for (const auto& [id, pointer] :
         {std::pair(kBias, operands_.bias()), std::pair(kResidual, operands_.residual(frame))}) {
      if (pointer == nullptr) continue;
      ids.push_back(id);
      pointers.push_back(pointer);
    }
    const Descriptor data =
        Descriptor(gpu_, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, frame.library_workspace)
            .finalize();
    cudnnHandle_t handle = cudnn_handle(gpu_, frame.handles);
    TK_CUDNN(cudnnSetStream, handle, frame.stream);
    const std::lock_guard lock(mutex_);  // cuDNN does not promise that threads can share a plan.
    TK_CUDNN(cudnnBackendExecute, handle, plan->descriptor.get(), data.get());
    frame.retained.push_back(plan);
  }

 private:
  struct ExecutionPlan {
    Descriptor descriptor;
    std::int64_t workspace_bytes;
  };

  std::vector<Descriptor> engines_for(const Bindings& bindings, LibraryHandles& handles) const {
    const Descriptor graph = make_conv_graph(gpu_, cudnn_handle(gpu_, handles), operands_.step(),
                                             operands_.epilogue(), bindings);
    return suggest_engines(gpu_, graph, tensor_cores_);
  }

  std::shared_ptr<const ExecutionPlan> make_plan(const Descriptor& engine,
                                                 LibraryHandles& handles) const {
    const Descriptor plan =
        Descriptor(gpu_, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
            .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, cudnn_handle(gpu_, handles))
            .refer(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {engine})
            .finalize();
    const std::int64_t bytes =
        plan.read<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1)
            .at(0);
    TK_REQUIRE(DeviceError, bytes <= workspace_limit_, "cuDNN wants {} bytes of workspace", bytes);
    return std::make_shared<const ExecutionPlan>(ExecutionPlan{plan, bytes});
  }

  /// Another shape than the tuned one takes cuDNN's first suggestion that works.
  std::shared_ptr<const ExecutionPlan> plan_for(const Bindings& bindings,
                                                LibraryHandles& handles) const {
    if (bindings == tuned_.first) return tuned_.second;
    const std::lock_guard lock(mutex_);
    return others_.get(bindings, [&] {
      std::string reason = "it suggests none";
      for (const Descriptor& engine : engines_for(bindings, handles)) {
        try {
          return make_plan(engine, handles);
        } catch (const DeviceError& error) {
          reason = error.what();
        }
      }
      fail<DeviceError>("cuDNN has no engine for a convolution to {}: {}",
                        sizes_at(operands_.step().output.shape, bindings), reason);
    });
  }

  const Gpu& gpu_;
  LibraryOperands operands_;
  bool tensor_cores_;
  std::int64_t workspace_limit_;
  std::pair<Bindings, std::shared_ptr<const ExecutionPlan>> tuned_;
  mutable std::mutex mutex_;
  mutable Recent<Bindings, std::shared_ptr<const ExecutionPlan>> others_{16};
};

}  // namespace

Candidates cudnn_candidates(const Problem& problem) {
  const AxisOrder order = channels_last(problem.step.output.rank());
  const auto forms = library_forms(problem, order, problem.step.precision,
                                   [&](const Operand& o) { return o.is_dense(order); });
  const bool tensor_cores = is_half(problem.step.precision) || problem.numerics.tf32;
  const std::int64_t limit = problem.options.workspace;
  return library_candidates(
      "cudnn", problem, forms,
      [=](const LibraryStep& form, int rank, Resources& resources, LibraryHandles& handles) {
        return std::make_unique<CudnnConv>(form, rank, tensor_cores, limit, resources, handles);
      });
}

}  // namespace tensorkiln::cuda
