#pragma once

#include "plan/memory.h"
#include "targets/cpu/kernel.h"

namespace tensorkiln::cpu {

/// A plan specialised for one value of each symbol. Used by one thread at a time.
class Schedule {
 public:
  /// `methods` names, by step, the method to prefer for a product.
  Schedule(const KernelRequest& request, const std::vector<std::string>& methods,
           const Bindings& bindings);

  /// The plan's scratch buffers, then the workspace.
  std::int64_t arena_bytes() const { return workspace_offset_ + workspace_bytes_; }
  std::int64_t workspace_bytes() const { return workspace_bytes_; }
  /// By step.
  const std::vector<std::string>& kernel_names() const { return names_; }

  /// Appends each step's time to `seconds`, if that is given.
  void run(const std::vector<void*>& ports, std::byte* arena, std::vector<double>* seconds);

 private:
  const Plan& plan_;
  Placement placement_;
  std::int64_t workspace_offset_ = 0;
  std::int64_t workspace_bytes_ = 0;
  std::vector<std::unique_ptr<Kernel>> kernels_;
  std::vector<std::string> names_;
  std::vector<std::byte*> buffers_;
};

}  // namespace tensorkiln::cpu
