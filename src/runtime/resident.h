#pragma once

#include "runtime/execution.h"

namespace tensorkiln {

/// An execution whose inputs and outputs all lie on its device, so that a run copies nothing.
class ResidentExecution {
 public:
  ResidentExecution(const std::shared_ptr<const CompiledModel>& model, const Tensors& inputs)
      : execution_(model) {
    int port = 0;
    for (const Tensor& input : inputs) {
      execution_.executor().copy(input.view(), bind(port++, input.dtype, input.sizes), nullptr);
    }
    for (const TensorInfo& output : model->outputs()) {
      port = execution_.port(output.name);
      bind(port, output.dtype, execution_.shape(port));
    }
    execution_.executor().wait(nullptr);
  }

  Execution& execution() { return execution_; }

  /// Returns when the device has finished.
  void run() {
    execution_.run(nullptr);
    execution_.executor().wait(nullptr);
  }

 private:
  TensorView bind(int port, DType dtype, const Ints& sizes) {
    memory_.push_back(execution_.executor().allocate(product(sizes) * bytes_of(dtype)));
    TensorView view{memory_.back().get(), dtype, sizes, dense_strides(sizes),
                    execution_.model().device()};
    execution_.bind(port, view);
    return view;
  }

  Execution execution_;
  std::vector<std::shared_ptr<void>> memory_;
};

}  // namespace tensorkiln
