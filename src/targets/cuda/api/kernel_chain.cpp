#include "targets/cuda/api/kernel_chain.h"

#include <span>

namespace tensorkiln::cuda {

KernelChain::KernelChain(const Gpu& gpu) {
  CUgraph graph = nullptr;
  TK_DRIVER(cuGraphCreate, &graph, 0);
  graph_ = gpu.own(graph, TK_FUNCTION(driver, cuGraphDestroy));
}

CUgraphNode KernelChain::add(const CUlaunchConfig& config, CUfunction function, void** parameters) {
  CUDA_KERNEL_NODE_PARAMS launch{};
  launch.func = function;
  launch.gridDimX = config.gridDimX;
  launch.gridDimY = config.gridDimY;
  launch.gridDimZ = config.gridDimZ;
  launch.blockDimX = config.blockDimX;
  launch.blockDimY = config.blockDimY;
  launch.blockDimZ = config.blockDimZ;
  launch.sharedMemBytes = config.sharedMemBytes;
  launch.kernelParams = parameters;
  CUgraphNode node = nullptr;
  TK_DRIVER(cuGraphAddKernelNode, &node, graph_.get(), nullptr, 0, &launch);

  CUgraphEdgeData edge{};
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
      edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    } else {
      TK_DRIVER(cuGraphKernelNodeSetAttribute, node, attribute.id, &attribute.value);
    }
  }
  if (!is_empty()) TK_DRIVER(cuGraphAddDependencies_v2, graph_.get(), &last_, &node, &edge, 1);
  last_ = node;
  return node;
}

}  // namespace tensorkiln::cuda
