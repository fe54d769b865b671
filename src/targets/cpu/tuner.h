#pragma once

#include "targets/cpu/kernel.h"

namespace tensorkiln::cpu {

struct Tuning {
  std::vector<std::string> methods;  ///< By step; empty where there is nothing to choose.
  Choices choices;
};

/// Chooses a method for each convolution and matmul at the plan's tuned shape: the one that the
/// engine file or the cache remembers, else by timing them, else by their estimates.
Tuning tune(const BuildRequest& build, const KernelRequest& request);

}  // namespace tensorkiln::cpu
