#pragma once

// The part of the CUDA target that needs CUDA's headers. absent.cpp stands in where there are none.

#include "targets/cuda/target.h"

namespace tensorkiln::cuda {

/// Why that GPU cannot be used, or "".
std::string find_obstacle(int device);

std::unique_ptr<Program> build_program(const BuildRequest& request);

}  // namespace tensorkiln::cuda
