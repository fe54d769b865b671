#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "targets/cuda/api/library.h"
#include "tensorkiln/error.h"

namespace tensorkiln::cuda {

/// What choosing and generating kernels needs to know of a GPU.
struct Machine {
  int capability = 0;  ///< 90 for 9.0.
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most that one block may have.
};

/// Device memory.
using Memory = std::shared_ptr<void>;

/// CUDA ends every capture on a GPU when any thread synchronises the whole of it.
struct CaptureSpoiled : DeviceError {
  using DeviceError::DeviceError;
};

/// One GPU, through the primary context that PyTorch and the CUDA runtime use too.
class Gpu {
 public:
  /// Makes the GPU this thread's current one for a while.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  /// Lives as long as the process. Throws DeviceError if there is no such usable GPU.
  static const Gpu& get(int index);
  /// The same check, without the cost of making a context.
  static Machine require(int index);

  const Machine& machine() const { return machine_; }
  const std::string& name() const { return name_; }

  // These need a Scope. What they give may be dropped anywhere.
  Memory allocate(std::int64_t bytes) const;
  /// Host memory that kernels can reach at the same address.
  std::shared_ptr<void> allocate_mapped(std::int64_t bytes) const;
  Memory upload(const void* data, std::int64_t bytes) const;
  Handle<CUstream> make_stream() const;
  Handle<CUevent> make_event(unsigned flags) const;
  /// Records what `enqueue` puts on the stream. Throws CaptureSpoiled.
  Handle<CUgraph> capture(CUstream stream, const std::function<void()>& enqueue) const;
  Handle<CUgraphExec> instantiate(CUgraph graph) const;
  /// An idle handle of the library, else the one that `create` makes. Once dropped it is kept for
  /// the next user: destroying it synchronises the whole GPU, which ends any thread's capture.
  std::shared_ptr<void> borrow_handle(Library library, const std::function<void*()>& create) const;

  /// For destructors: runs `destroy` in a Scope, unless the driver has shut down.
  void release(const std::function<void()>& destroy) const;
  /// Gives the handle to `destroy` in the end, with this GPU current.
  template <class T, class Destroy>
  std::shared_ptr<T> own(T* handle, Destroy destroy) const {
    return {handle, [this, destroy](T* owned) { release([&] { destroy(owned); }); }};
  }

 private:
  explicit Gpu(int index);

  CUcontext context_ = nullptr;
  Machine machine_;
  std::string name_;
  mutable std::mutex mutex_;
  mutable std::multimap<Library, void*> idle_handles_;
};

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace tensorkiln::cuda
