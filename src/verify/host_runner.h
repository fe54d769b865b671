#pragma once

#include "runtime/execution.h"

namespace tensorkiln::verification {

using SharedModel = std::shared_ptr<const CompiledModel>;

/// Runs an engine of any target on host tensors, which it leaves unchanged.
class HostRunner {
 public:
  explicit HostRunner(SharedModel model) : execution_(std::move(model)) {}

  const CompiledModel& model() const { return execution_.model(); }
  /// In the order of CompiledModel::outputs.
  Tensors run(const Tensors& inputs);
  /// The same for any number of samples; see `run_in_batches`.
  Tensors run_samples(const Tensors& inputs);

 private:
  Execution execution_;
};

/// Gives `run` only batches that the engine takes. Any other number of samples along axis 0 is
/// split, or filled up with the last sample.
Tensors run_in_batches(const CompiledModel& engine, const Tensors& inputs,
                       const std::function<Tensors(const Tensors&)>& run);

/// `count` places along axis 0, in the same memory.
Tensor rows_of(const Tensor& tensor, std::int64_t first, std::int64_t count);

}  // namespace tensorkiln::verification
