#pragma once

#include "runtime/external.h"
#include "runtime/routine.h"
#include "runtime/target.h"

namespace tensorkiln {

/// What Routines need on a device, in the order of their plans, externals and constants.
struct BuiltModel {
  std::vector<std::unique_ptr<Program>> programs;
  std::vector<std::variant<CustomKernel, ForeignProgram>> externals;
  std::vector<Held> constants;

  /// By step, through all plans, the name of the kernel that runs it.
  std::vector<std::string> kernels() const;
  std::int64_t workspace_bytes() const;
  Choices choices() const;
};

}  // namespace tensorkiln
