#pragma once

#include "runtime/compiled_model.h"

namespace tensorkiln {

/// What stands behind a Context. It checks the caller's tensors, finds the symbols' values, and
/// copies whatever the device cannot use where it lies.
class Execution {
 public:
  explicit Execution(std::shared_ptr<const CompiledModel> model);

  /// Ports number the model's inputs, then its outputs. Throws InputError for an unknown name.
  int port(std::string_view name) const;
  /// Throws InputError for a wrong type, rank or device. Sizes are checked by `shape` and `run`.
  void bind(int port, const TensorView& tensor);
  /// Needs every input to be bound.
  Ints shape(int port) const;
  void run(void* stream);

  const CompiledModel& model() const { return *model_; }
  Executor& executor() { return *executor_; }

 private:
  struct Slot {
    std::string label;  ///< Such as "input 'x'".
    Type type;
    int overwrites = -1;
    std::optional<TensorView> tensor = {};
    std::shared_ptr<void> staging = {};
    std::int64_t staging_bytes = 0;
  };

  Bindings solve_symbols() const;
  void check_shape(const Slot& slot, const Bindings& bindings) const;
  bool needs_staging(int port) const;
  TensorView stage(Slot& slot);

  std::shared_ptr<const CompiledModel> model_;
  std::unique_ptr<Executor> executor_;
  std::int64_t alignment_;
  int input_count_;
  std::vector<Slot> slots_;
};

}  // namespace tensorkiln
