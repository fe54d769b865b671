#pragma once

// The cheap, end-to-end comparison that follows a build from a model file.

#include "frontends/common/model_file.h"
#include "tensorkiln/compile.h"
#include "verify/host_runner.h"

namespace tensorkiln::verification {

struct Framework {
  std::string name;
  /// The outputs for the inputs, both in the engine's order; or none if it cannot run them.
  std::function<std::optional<Tensors>(const Tensors&)> run = {};
};

/// Runs the examples and the ends of the ranges, and logs a warning for each output that is off.
/// With no examples it makes some up. The other side is the framework, or else the unoptimised
/// model. What cannot be run here, or not cheaply, is skipped and logged at info level.
void check_engine(const SharedModel& engine, const std::filesystem::path& path,
                  const frontends::ImportOptions& import, const std::optional<Tensors>& examples,
                  const Framework& framework, const Log& log);

/// `compile_file`, and then the check if the options ask for it.
SharedModel compile_and_check(const std::filesystem::path& path, const BuildOptions& options);

}  // namespace tensorkiln::verification
