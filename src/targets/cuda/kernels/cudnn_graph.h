#pragma once

#include "targets/cuda/api/cudnn.h"
#include "targets/cuda/kernels/kernel.h"

namespace tensorkiln::cuda {

/// The identifiers of the tensors that a run supplies.
enum CudnnTensor : std::int64_t { kInput = 1, kWeights, kOutput, kBias, kResidual };

/// A convolution and its epilogue as a graph of cuDNN operations. All operands have the step's
/// precision as their type, and are aligned to 16 bytes.
Descriptor make_conv_graph(const Gpu& gpu, cudnnHandle_t handle, const Step& step,
                           const StandardEpilogue& epilogue, const Bindings& bindings);

/// The ways to run the graph that cuDNN expects to be fastest, less those that would be less exact
/// than was asked for, or differ from run to run.
std::vector<Descriptor> suggest_engines(const Gpu& gpu, const Descriptor& graph, bool tensor_cores);

}  // namespace tensorkiln::cuda
