#pragma once

#include "targets/cuda/run/step_kernels.h"

namespace tensorkiln::cuda {

/// Times one step's kernels as they will run: back to back inside a graph. Needs a Gpu::Scope.
class Stopwatch {
 public:
  Stopwatch(const Gpu& gpu, const Plan& plan, LibraryHandles& handles);

  /// Microseconds for one run. Throws DeviceError if the kernels cannot be launched.
  double time(const Step& step, const StepKernels& kernels);

 private:
  Frame make_frame(const Step& step, const StepKernels& kernels);
  double replay(CUgraphExec graph);

  const Gpu& gpu_;
  const Plan& plan_;
  LibraryHandles& handles_;
  Handle<CUstream> stream_;
  Handle<CUevent> start_;
  Handle<CUevent> stop_;
  Memory memory_;
  std::int64_t capacity_ = -1;
};

}  // namespace tensorkiln::cuda
