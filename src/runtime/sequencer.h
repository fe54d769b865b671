#pragma once

#include "runtime/compiled_model.h"

namespace tensorkiln {

/// Runs a model that has barriers, stage by stage, and owns the tensors between the stages.
class Sequencer {
 public:
  /// Where a routine's result should be written, given its index and sizes; or nothing for
  /// anywhere.
  using Destination = std::function<std::optional<Held>(std::size_t, const Ints&)>;

  Sequencer(const CompiledModel& model, Executor& executor);

  /// The inputs are as Executor::run takes them. A result need not be at its destination, and is
  /// valid for as long as it is held.
  std::vector<Held> run(std::vector<Held> inputs, const Bindings& bindings,
                        const Destination& destination, void* stream);
  Held copy_of(const Held& tensor);
  /// Those whose sizes are known.
  void check_assumptions(const Routine& routine, const Bindings& bindings) const;

 private:
  struct Frame;
  struct Block {
    std::shared_ptr<void> memory;  ///< Free if nothing else holds it.
    std::int64_t bytes;
  };

  std::vector<Held> run(const Routine& routine, std::vector<Held> inputs, Bindings bindings,
                        const Destination& destination);
  std::vector<Held> run_barrier(const Stage& stage, std::vector<Held> inputs, Frame& frame);
  std::vector<Held> run_stretch(const Stage& stage, const std::vector<Held>& inputs, Frame& frame);
  std::vector<Held> run_loop(const Stage& stage, std::vector<Held> inputs, const Frame& frame);
  std::vector<Held> place_outputs(const Stage& stage, const Frame& frame);
  /// Throws InputError if the call's loops would then have made too many.
  void expect_trips(std::int64_t count) const;
  std::string place_of(std::int64_t origin) const;

  Held allocate(DType dtype, const Ints& sizes);
  /// The tensor itself if kernels can take it as it lies, or else a copy.
  Held usable(Held tensor);
  void copy(const TensorView& from, const TensorView& to);
  template <class T>
  T read(const Held& scalar);

  const CompiledModel& model_;
  const BuiltModel& built_;
  Executor& executor_;
  std::int64_t alignment_;
  std::int64_t most_trips_;
  std::int64_t trips_ = 0;  ///< Of all loops in this call.
  void* stream_ = nullptr;
  std::vector<Block> blocks_;
};

}  // namespace tensorkiln
