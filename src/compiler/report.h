#pragma once

#include "runtime/compiled_model.h"

namespace tensorkiln {

/// By origin, what became of the call, such as "fused into kernel 3 (conv+add+max)" or "removed".
std::vector<std::string> describe_fates(const CompiledModel& model);

/// The plan as a table: each kernel with its result and the user's line, then the memory.
std::string describe_plan(const CompiledModel& model);

}  // namespace tensorkiln
