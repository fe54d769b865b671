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

/// Gives the symbols of `type` that have no value those that `sizes` imply.
void bind_sizes(const Type& type, const Ints& sizes, Bindings& bindings);
Bindings bind_inputs(const Graph& graph, const Tensors& inputs);
bool is_bound(const Shape& shape, const Bindings& bindings);

/// `count` places along axis 0, in the same memory.
Tensor rows_of(const Tensor& tensor, std::int64_t first, std::int64_t count);

/// The same for a given name and shape. Floats lie between 0 and 1, where most functions are
/// defined. The rest are 0 or 1, which suits masks and indices alike.
Tensor made_up_input(const TensorInfo& info, const Ints& sizes);

}  // namespace tensorkiln::verification
