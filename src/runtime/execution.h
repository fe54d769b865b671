#pragma once

#include "runtime/sequencer.h"

namespace tensorkiln {

/// What stands behind a Context. It checks the caller's tensors, finds the symbols' values, and
/// copies whatever the device cannot use where it lies.
class Execution {
 public:
  /// Supplies an output whose size depends on data, given its port, once that size is known.
  using Allocator = std::function<TensorView(int, const Ints&)>;

  explicit Execution(std::shared_ptr<const CompiledModel> model);

  /// Ports number the model's inputs, then its outputs. Throws InputError for an unknown name.
  int port(std::string_view name) const;
  /// Throws InputError for a wrong type, rank or device. Sizes are checked by `shape` and `run`.
  void bind(int port, const TensorView& tensor);
  /// Needs every input to be bound. See Context::shape.
  Ints shape(int port) const;
  /// With an allocator, outputs whose size depends on data are taken from it, whatever is bound to
  /// them.
  void run(void* stream, const Allocator& allocator = {});

  const CompiledModel& model() const { return *model_; }
  Executor& executor() { return *executor_; }

 private:
  struct Slot {
    std::string label;  ///< Such as "input 'x'".
    Type type;
    int overwrites = -1;
    bool is_open = false;
    std::optional<TensorView> tensor = {};
    std::optional<Ints> found_shape = {};  ///< Of an open output, by the last run.
    std::shared_ptr<void> staging = {};
    std::int64_t staging_bytes = 0;
  };

  Bindings solve_symbols() const;
  void check_shape(const Slot& slot, const Bindings& bindings) const;
  void check_outputs(const Bindings& bindings, bool has_allocator);
  bool find_ports_apart() const;
  bool needs_staging(int port, const TensorView& tensor) const;
  TensorView stage(Slot& slot);
  /// The input where the device can read it.
  TensorView readable(int port, void* stream);
  void run_stretch(const Bindings& bindings, void* stream);
  void run_stages(const Bindings& bindings, const Allocator& allocator, void* stream);

  std::shared_ptr<const CompiledModel> model_;
  const Program& program_;  ///< The first.
  std::unique_ptr<Executor> executor_;
  Sequencer sequencer_;
  std::int64_t alignment_;
  int input_count_;
  std::vector<Slot> slots_;
  std::optional<Bindings> assumed_;  ///< The last sizes at which the assumptions held.
  bool found_shapes_hold_ = false;   ///< No input has been bound since the last run.
  bool ports_lie_apart_ = false;     ///< It is known that no two share memory.
};

}  // namespace tensorkiln
