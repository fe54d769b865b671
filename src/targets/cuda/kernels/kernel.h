#pragma once

#include "plan/split.h"
#include "runtime/target.h"
#include "targets/cuda/api/kernel_chain.h"
#include "targets/cuda/kernels/resources.h"

namespace tensorkiln::cuda {

/// A launch in a graph whose arguments point into the caller's tensors.
struct PortUse {
  struct Pointer {
    std::size_t argument;  ///< Its place among the arguments' 64-bit words.
    int port;
    std::int64_t offset;  ///< In bytes.
  };

  CUgraphNode node;
  CUDA_KERNEL_NODE_PARAMS launch;
  std::vector<std::uint64_t> arguments;
  std::vector<Pointer> pointers;
};

/// Where and on what kernels are launched.
struct Frame {
  const Plan& plan;
  const Bindings& bindings;
  CUstream stream;
  LibraryHandles& handles;
  std::vector<void*> buffers;  ///< By buffer. Kernels hold their constants themselves.
  /// A candidate's temporaries come first, and what a library asks for follows them.
  std::byte* workspace = nullptr;
  std::byte* library_workspace = nullptr;

  /// Set while we record a graph of our own.
  std::vector<PortUse>* port_uses = nullptr;
  /// If set, generated kernels go here and not on the stream.
  KernelChain* chain = nullptr;
  /// What must live as long as the launches may be replayed.
  std::vector<std::shared_ptr<const void>> retained = {};
  /// The IndexFault that kernels report to, if anybody will look.
  void* index_fault = nullptr;
  /// Steps take turns to start at the end, where the last one's results are still in the cache.
  bool backwards = false;

  void* address(const Operand& operand) const {
    void* start = operand.buffer == kWorkspace ? workspace : buffers[operand.buffer];
    return static_cast<std::byte*>(start) + operand.offset.at(bindings) * bytes_of(operand.dtype);
  }
};

/// Work that is ready to be put on a stream, for any bindings. Shared between threads.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual std::int64_t workspace_bytes(const Bindings&, LibraryHandles&) const { return 0; }
  virtual void launch(Frame& frame) const = 0;
};

/// A kernel that has not been made yet.
struct Part {
  std::string source;  ///< Empty for a library's kernel.
  /// Throws DeviceError if the library is missing or has no such kernel.
  std::function<std::unique_ptr<Kernel>(Resources&, LibraryHandles&)> make;
};

/// How much a candidate deserves to be timed.
enum class Promise : std::uint8_t {
  likely,
  unlikely,     ///< Only in a full search.
  last_resort,  ///< Never. It is for when nothing else works.
};

/// One way to run a step.
struct Candidate {
  std::string name;
  std::vector<Part> parts;
  Dim temporary_bytes = 0;
  Promise promise = Promise::likely;
};

using Candidates = std::vector<Candidate>;

struct Problem {
  const Plan& plan;
  const Step& step;
  Machine machine;
  Numerics numerics;
  const Options& options;

  Problem with(const Step& other) const { return {plan, other, machine, numerics, options}; }
  /// Whether the operand is in the caller's memory, which only our own kernels can follow.
  bool is_port(const Operand& operand) const {
    return operand.buffer != kWorkspace && plan.buffers[operand.buffer].port >= 0;
  }
};

/// By operator name, what lists the ways to run a step, likeliest first. Needs no device.
Registry<Candidates (*)(const Problem&)>& kernel_registry();
Candidates find_candidates(const Problem& problem);

/// A split step as a candidate, with generated kernels round the parts that run its core.
Candidate surround(std::string name, const Problem& problem, const SplitStep& split, Part core);

// The sources of candidates for convolutions and matmuls.
Candidates implicit_gemm_candidates(const Problem& problem);
Candidates depthwise_candidates(const Problem& problem);
Candidates cudnn_candidates(const Problem& problem);
Candidates cublas_candidates(const Problem& problem);
Candidate direct_conv_candidate(const Problem& problem);
Candidate direct_matmul_candidate(const Problem& problem);

/// The kernel of a step that has no operator.
Part elementwise_part(const Problem& problem);

}  // namespace tensorkiln::cuda
