#pragma once

#include <memory>

#include "compiler/refit/matching.h"
#include "tensorkiln/refit.h"

namespace tensorkiln::refit {

/// Throws UnsupportedError if the engine can take no new weights.
Architecture architecture_of(const CompiledModel& engine);

/// Another engine, with the weights that were matched. Of the options, `params` is not read.
std::shared_ptr<const CompiledModel> with_weights(const CompiledModel& engine,
                                                  const Architecture& architecture,
                                                  const Weights& weights,
                                                  const RefitOptions& options);

}  // namespace tensorkiln::refit
