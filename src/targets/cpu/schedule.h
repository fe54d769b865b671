#pragma once

#include "plan/memory.h"
#include "targets/cpu/kernel.h"

namespace tensorkiln::cpu {

/// A plan specialised for one value of each symbol. Used by one thread at a time.
class Schedule {
 public:
  Schedule(const KernelRequest& request, const Bindings& bindings);

  /// The plan's scratch buffers, then the workspace.
  std::int64_t arena_bytes() const { return workspace_offset_ + workspace_bytes_; }
  std::int64_t workspace_bytes() const { return workspace_bytes_; }
  std::vector<std::string> kernel_names() const;

  /// Appends each step's time to `seconds`, if that is given.
  void run(const std::vector<void*>& ports, std::byte* arena, std::vector<double>* seconds);

 private:
  const Plan& plan_;
  Placement placement_;
  std::int64_t workspace_offset_;
  std::int64_t workspace_bytes_ = 0;
  std::vector<std::unique_ptr<Kernel>> kernels_;
  std::vector<std::byte*> buffers_;
};

}  // namespace tensorkiln::cpu
