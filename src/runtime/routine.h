#pragma once

#include "plan/plan.h"
#include "runtime/delegate.h"

namespace tensorkiln {

struct Routine;

/// Either a stretch of kernels that a target runs whole, or one barrier.
struct Stage {
  Values inputs;
  Values outputs;
  Values finished = {};  ///< The values that nothing reads after this stage.
  Ints origins = {};

  int plan = -1;      ///< For a stretch, in Routines::plans. Its ports are the values above.
  Ints symbols = {};  ///< Those that the plan depends on.

  std::optional<Op> barrier = {};
  std::vector<Routine> bodies;
  int external = -1;  ///< For a custom kernel or a foreign program, in Routines::externals.
};

/// A graph as the stages that run it, in order.
struct Routine {
  Types types;  ///< By value.
  Values inputs;
  Values outputs;
  std::vector<Assumption> assumptions;
  /// The constants that are read outside a stretch, each with its place in Routines::constants.
  std::vector<std::pair<Value, int>> constants = {};
  std::vector<Stage> stages = {};
};

/// A whole model, planned. For most, `main` is a single stretch.
struct Routines {
  Routine main;
  std::vector<Plan> plans;  ///< There is at least one.
  std::vector<Op> externals = {};
  Tensors constants = {};
  std::shared_ptr<const Delegate> delegate = {};

  /// Whether the one plan's ports are the model's, and nothing else needs doing.
  bool is_one_stretch = false;
};

}  // namespace tensorkiln
