#pragma once

#include "targets/cuda/kernels/kernel.h"

namespace tensorkiln::cuda {

/// A candidate that has been made: the kernels that run one step.
class StepKernels {
 public:
  /// Throws DeviceError if a library is missing or declines.
  StepKernels(const Candidate& candidate, Resources& resources, LibraryHandles& handles)
      : name_(candidate.name),
        temporary_bytes_(candidate.temporary_bytes),
        calls_library_(
            any_of(candidate.parts, [](const Part& part) { return part.source.empty(); })),
        kernels_(map(candidate.parts,
                     [&](const Part& part) { return part.make(resources, handles); })) {}

  const std::string& name() const { return name_; }
  bool calls_library() const { return calls_library_; }

  std::int64_t workspace_bytes(const Bindings& bindings, LibraryHandles& handles) const {
    std::int64_t most = 0;
    for (const auto& kernel : kernels_)
      most = std::max(most, kernel->workspace_bytes(bindings, handles));
    return temporary_bytes_.at(bindings) + most;
  }

  void launch(Frame& frame) const {
    frame.library_workspace = frame.workspace + temporary_bytes_.at(frame.bindings);
    for (const auto& kernel : kernels_) kernel->launch(frame);
  }

 private:
  std::string name_;
  Dim temporary_bytes_;
  bool calls_library_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
};

}  // namespace tensorkiln::cuda
