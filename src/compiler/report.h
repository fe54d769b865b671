#pragma once

#include "plan/memory.h"
#include "runtime/compiled_model.h"

namespace tensorkiln {

/// A part of the model that one target runs.
struct Partition {
  std::string target;  ///< "cpu", "cuda", or the name of a foreign runtime.
  Ints origins;
  std::string reason = {};  ///< Why it is not on the chosen target.
};

/// Such as "loop" or "pytorch".
std::string barrier_name(const Stage& stage);

/// In the order in which they run.
std::vector<Partition> find_partitions(const CompiledModel& model);

/// Those of all the model's plans, in the order of BuiltModel::kernels.
std::vector<const Step*> all_steps(const CompiledModel& model);

/// At the tuned shape, that of the plan that needs most. The plans share one arena.
Placement largest_placement(const CompiledModel& model);

/// As planned, before a target packs them.
std::int64_t weight_bytes(const CompiledModel& model);

/// By origin, what became of the call, such as "fused into kernel 3 (conv+add+max)" or "removed".
std::vector<std::string> describe_fates(const CompiledModel& model);

/// The plan as a table: each kernel with its result and the user's line, then the memory.
std::string describe_plan(const CompiledModel& model);

}  // namespace tensorkiln
