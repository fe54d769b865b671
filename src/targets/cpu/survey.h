#pragma once

#include <vector>

#include "runtime/finding.h"

namespace tensorkiln::cpu {

/// The processor, and the libraries that the fast kernels need.
std::vector<Finding> survey();

}  // namespace tensorkiln::cpu
