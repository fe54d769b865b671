#pragma once

// What calling cuDNN and calling cuBLASLt have in common.

#include "targets/cuda/kernels/kernel.h"

namespace tensorkiln::cuda {

/// A step cut down to what a library takes. Its core has no prologue, and just `epilogue`.
struct LibraryStep {
  SplitStep split;
  StandardEpilogue epilogue;
  bool fused = false;
};

/// The forms in which a library could run the step: with its epilogue if that is bias, residual and
/// ReLU, and without. Operands that `suits` refuses go through a dense copy in `order`. The library
/// writes `result`.
std::vector<LibraryStep> library_forms(const Problem& problem, const AxisOrder& order, DType result,
                                       const std::function<bool(const Operand&)>& suits);

/// A library's suggestions by rank, as candidates. `make` builds the kernel for a rank.
using MakeLibraryKernel = std::function<std::unique_ptr<Kernel>(const LibraryStep&, int rank,
                                                                Resources&, LibraryHandles&)>;
Candidates library_candidates(std::string_view library, const Problem& problem,
                              const std::vector<LibraryStep>& forms, const MakeLibraryKernel& make);

/// A library call's operands, with the constants among them on the device.
class LibraryOperands {
 public:
  /// Constant weights are made dense in `weight_order`, and `step` then describes that.
  LibraryOperands(const LibraryStep& form, const AxisOrder& weight_order, Resources& resources);

  const Step& step() const { return step_; }
  const StandardEpilogue& epilogue() const { return epilogue_; }

  void* input(const Frame& frame) const { return frame.address(step_.inputs[0]); }
  void* output(const Frame& frame) const { return frame.address(step_.output); }
  void* weights(const Frame& frame) const {
    return weights_ ? weights_.get() : frame.address(step_.inputs[1]);
  }
  void* bias() const { return bias_.get(); }
  void* residual(const Frame& frame) const {
    return epilogue_.residual ? frame.address(*epilogue_.residual) : nullptr;
  }

 private:
  Step step_;
  StandardEpilogue epilogue_;
  Memory weights_;
  Memory bias_;
};

}  // namespace tensorkiln::cuda
