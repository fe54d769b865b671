#pragma once

#include "targets/cuda/api/gpu.h"

namespace tensorkiln::cuda {

/// A CUDA graph of kernels that follow each other, built without a capture.
class KernelChain {
 public:
  explicit KernelChain(const Gpu& gpu);

  /// Does what capturing cuLaunchKernelEx would.
  CUgraphNode add(const CUlaunchConfig& config, CUfunction function, void** parameters);
  bool is_empty() const { return last_ == nullptr; }
  const Handle<CUgraph>& graph() const { return graph_; }

 private:
  Handle<CUgraph> graph_;
  CUgraphNode last_ = nullptr;
};

}  // namespace tensorkiln::cuda
