#pragma once

#include <vector>

#include "runtime/finding.h"

namespace tensorkiln::cuda {

/// The driver, each GPU, and the libraries that a run would open. It makes no context.
std::vector<Finding> survey();

}  // namespace tensorkiln::cuda
