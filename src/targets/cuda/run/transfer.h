#pragma once

#include "targets/cuda/kernels/resources.h"

namespace tensorkiln::cuda {

/// Executor::copy for a GPU. If one side is on the host, the other is dense. Needs a Gpu::Scope.
void transfer(const TensorView& from, const TensorView& to, CUstream stream, Resources& resources);

}  // namespace tensorkiln::cuda
