#include "targets/cuda/api/gpu.h"

#include <array>

#include "support/check.h"
#include "targets/cuda/api/versions.h"

namespace tensorkiln::cuda {
namespace {

constexpr int kOldestCapability = 75;

Machine read_machine(CUdevice device) {
  const auto read = [&](CUdevice_attribute attribute) {
    int value = 0;
    TK_DRIVER(cuDeviceGetAttribute, &value, attribute, device);
    return value;
  };
  return {read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
              read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          read(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
}

CUdevice find_device(int index) {
  require_driver();
  TK_DRIVER(cuInit, 0);
  int count = 0;
  TK_DRIVER(cuDeviceGetCount, &count);
  TK_REQUIRE(DeviceError, index < count, "there is no GPU {}; the driver has {}", index, count);
  CUdevice device = 0;
  TK_DRIVER(cuDeviceGet, &device, index);
  const int capability = read_machine(device).capability;
  TK_REQUIRE(DeviceError, capability >= kOldestCapability,
             "GPU {} has compute capability {}.{}, and 7.5 is the least", index, capability / 10,
             capability % 10);
  return device;
}

/// Allocating and freeing are otherwise refused while a caller captures a graph of its own.
void swap_capture_mode(CUstreamCaptureMode& mode) {
  TK_FUNCTION(driver, cuThreadExchangeStreamCaptureMode)(&mode);
}

}  // namespace

Gpu::Scope::Scope(const Gpu& gpu) {
  TK_DRIVER(cuCtxPushCurrent, gpu.context_);
  swap_capture_mode(mode_);
}

Gpu::Scope::~Scope() {
  swap_capture_mode(mode_);
  CUcontext popped = nullptr;
  TK_FUNCTION(driver, cuCtxPopCurrent)(&popped);
}

Gpu::Gpu(int index) {
  const CUdevice device = find_device(index);
  machine_ = read_machine(device);
  std::array<char, 256> name{};
  TK_DRIVER(cuDeviceGetName, name.data(), static_cast<int>(name.size()) - 1, device);
  name_ = name.data();
  TK_DRIVER(cuDevicePrimaryCtxRetain, &context_, device);
}

const Gpu& Gpu::get(int index) {
  // Never destroyed, so that an engine in a static variable can still free its memory.
  static auto& gpus = *new std::map<int, const Gpu*>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const Gpu*& gpu = gpus[index];
  if (gpu == nullptr) gpu = new Gpu(index);
  return *gpu;
}

Machine Gpu::require(int index) { return read_machine(find_device(index)); }

void Gpu::release(const std::function<void()>& destroy) const {
  try {
    const Scope scope(*this);
    destroy();
  } catch (const DeviceError&) {
    // The driver has shut down, as it does at exit, and has freed everything itself.
  }
}

Memory Gpu::allocate(std::int64_t bytes) const {
  CUdeviceptr address = 0;
  const CUresult result =
      TK_FUNCTION(driver, cuMemAlloc)(&address, std::max<std::int64_t>(bytes, 1));
  TK_REQUIRE(DeviceError, result != CUDA_ERROR_OUT_OF_MEMORY, "out of GPU memory for {} bytes",
             bytes);
  check(result, "cuMemAlloc");
  const auto free = TK_FUNCTION(driver, cuMemFree);
  return own(reinterpret_cast<void*>(address),  // NOLINT(performance-no-int-to-ptr)
             [free](void* memory) { free(address_of(memory)); });
}

std::shared_ptr<void> Gpu::allocate_mapped(std::int64_t bytes) const {
  void* memory = nullptr;
  TK_DRIVER(cuMemHostAlloc, &memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
  return own(memory, TK_FUNCTION(driver, cuMemFreeHost));
}

Memory Gpu::upload(const void* data, std::int64_t bytes) const {
  Memory memory = allocate(bytes);
  if (bytes == 0) return memory;
  TK_DRIVER(cuMemcpyHtoDAsync, address_of(memory.get()), data, bytes, CU_STREAM_PER_THREAD);
  TK_DRIVER(cuStreamSynchronize, CU_STREAM_PER_THREAD);
  return memory;
}

Handle<CUstream> Gpu::make_stream() const {
  CUstream stream = nullptr;
  TK_DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return own(stream, TK_FUNCTION(driver, cuStreamDestroy));
}

Handle<CUevent> Gpu::make_event(unsigned flags) const {
  CUevent event = nullptr;
  TK_DRIVER(cuEventCreate, &event, flags);
  return own(event, TK_FUNCTION(driver, cuEventDestroy));
}

Handle<CUgraph> Gpu::capture(CUstream stream, const std::function<void()>& enqueue) const {
  TK_DRIVER(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph graph = nullptr;
  const CUresult result = TK_FUNCTION(driver, cuStreamEndCapture)(stream, &graph);
  auto owned = graph != nullptr ? own(graph, TK_FUNCTION(driver, cuGraphDestroy)) : nullptr;
  TK_REQUIRE(CaptureSpoiled, result != CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
             "the recording of a CUDA graph was cut short, as happens when another thread "
             "synchronises the whole GPU");
  if (failure) std::rethrow_exception(failure);
  check(result, "cuStreamEndCapture");
  return owned;
}

Handle<CUgraphExec> Gpu::instantiate(CUgraph graph) const {
  CUgraphExec executable = nullptr;
  TK_DRIVER(cuGraphInstantiateWithFlags, &executable, graph, 0);
  return own(executable, TK_FUNCTION(driver, cuGraphExecDestroy));
}

std::shared_ptr<void> Gpu::borrow_handle(Library library,
                                         const std::function<void*()>& create) const {
  std::unique_lock lock(mutex_);
  const auto idle = idle_handles_.extract(library);
  lock.unlock();
  return {idle ? idle.mapped() : create(), [this, library](void* handle) {
            const std::lock_guard guard(mutex_);
            idle_handles_.emplace(library, handle);
          }};
}

}  // namespace tensorkiln::cuda
