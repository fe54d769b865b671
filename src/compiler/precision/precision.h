#pragma once

#include "compiler/compiler.h"

namespace tensorkiln {

enum class Trial : std::uint8_t {
  exact,      ///< Anywhere that can run it.
  as_target,  ///< With the roundings that the engine's target makes.
};

/// Makes an optimised graph runnable on this machine.
using TrialBuilder = std::function<std::shared_ptr<const CompiledModel>(Graph, Trial)>;

/// Optimises an imported graph in the precision that the options ask for, with its overrides, its
/// calibration and its tolerance. `in_half` says whether the target gains from half types.
Graph optimize_in_precision(Graph graph, const CompileOptions& options, bool in_half,
                            const TrialBuilder& build);

}  // namespace tensorkiln
