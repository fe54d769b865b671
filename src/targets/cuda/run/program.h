#pragma once

#include "targets/cuda/run/step_names.h"
#include "targets/cuda/run/tuner.h"

namespace tensorkiln::cuda {

class CudaProgram final : public Program {
 public:
  explicit CudaProgram(const BuildRequest& request);

  std::unique_ptr<Executor> executor() const override;
  std::int64_t alignment() const override { return 16; }
  std::vector<std::string> kernels() const override;
  std::int64_t workspace_bytes() const override { return tuned_workspace_bytes_; }
  Choices choices() const override { return selection_.choices; }

  Resources& resources() const { return resources_; }
  std::int64_t workspace_bytes(const Bindings& bindings, LibraryHandles& handles) const;
  bool calls_library() const;
  bool calls_library(std::size_t step) const { return selection_.steps[step].calls_library(); }
  void launch(Frame& frame) const;
  void launch_step(std::size_t step, Frame& frame) const;

 private:
  bool has_work(std::size_t step, const Bindings& bindings) const;

  mutable Resources resources_;
  StepNames names_;
  Selection selection_;
  std::int64_t tuned_workspace_bytes_ = 0;
};

}  // namespace tensorkiln::cuda
