#pragma once

#include <map>
#include <mutex>

#include "plan/plan.h"
#include "support/disk_cache.h"
#include "targets/cuda/api/gpu.h"

namespace tensorkiln::cuda {

/// Memory that a kernel reads or writes: an operand as it lies, or a constant in another form.
struct Argument {
  Operand operand;
  std::string packing = {};  ///< Names the form, for sharing it. Empty for the operand as it lies.
  std::function<Tensor(const Tensor&)> pack = {};
  bool is_index_fault = false;  ///< The frame's IndexFault, in place of an operand.
};

/// Makes a constant operand dense in a type and order. `operand` then describes that copy.
Argument rearrange_constant(Operand& operand, DType dtype, const AxisOrder& order);

/// A compiled kernel, loaded on a GPU.
struct Function {
  Handle<CUmodule> module;
  CUfunction entry = nullptr;
};

/// Makes what kernels need on the device, each thing once. Safe from many threads.
class Resources {
 public:
  Resources(const Gpu& gpu, const Plan& plan, const std::string& cache_dir)
      : gpu_(gpu), plan_(plan), cache_(cache_dir, "kernels") {}

  const Gpu& gpu() const { return gpu_; }
  const Plan& plan() const { return plan_; }

  /// The source's one kernel.
  std::shared_ptr<const Function> function(const std::string& source);
  /// A constant on the device: its packed form, or else its whole buffer. Null for other operands.
  /// It is freed when its last user is.
  Memory constant(const Argument& argument);
  /// Unloads the kernels that lost in the timing. No other thread may be using this object.
  void drop_unused_functions();

 private:
  template <class T>
  struct Slot {
    std::mutex mutex;
    T value;
  };

  template <class T>
  Slot<T>& slot(std::map<std::string, Slot<T>>& slots, const std::string& key) {
    const std::lock_guard lock(mutex_);
    return slots[key];
  }

  const Gpu& gpu_;
  const Plan& plan_;
  DiskCache cache_;
  std::mutex mutex_;
  std::map<std::string, Slot<std::shared_ptr<const Function>>> functions_;
  std::map<std::string, Slot<std::weak_ptr<void>>> constants_;
};

/// One thread's handles for the libraries, each made by its first user.
struct LibraryHandles {
  std::shared_ptr<void> cudnn;
  std::shared_ptr<void> cublas_lt;
};

}  // namespace tensorkiln::cuda
