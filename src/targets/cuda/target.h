#pragma once

#include "runtime/target.h"

namespace tensorkiln::cuda {

/// It plans in every build. Running needs a build that found CUDA's headers, and a GPU.
const Target& target();

/// Compiles each step's first and last candidates, and every other kind of candidate once. Gives
/// the number of kernels.
int compile_kernels(const BuildRequest& request, int capability);

/// Adds folders in which to look for CUDA's libraries before the system's.
void add_library_folders(const std::vector<std::string>& folders);

}  // namespace tensorkiln::cuda
