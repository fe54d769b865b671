#pragma once

#include "targets/cuda/run/step_kernels.h"

namespace tensorkiln::cuda {

struct Selection {
  std::vector<StepKernels> steps;
  Choices choices;  ///< Those that rest on timing.
};

/// Chooses and makes the kernels of every step. A choice comes from the engine file, else from the
/// cache, else from timing the candidates; with Tune::none, from their order instead.
Selection select_kernels(const BuildRequest& request, Resources& resources);

}  // namespace tensorkiln::cuda
