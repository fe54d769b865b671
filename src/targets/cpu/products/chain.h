#pragma once

#include "targets/cpu/kernel.h"

namespace tensorkiln::cpu {

/// One kernel for several steps that follow each other. The values between them are never stored.
struct Chain {
  std::unique_ptr<Kernel> kernel;
  std::size_t steps = 0;
};

/// The chain that the first of `steps` starts, if one pays: a depthwise convolution with the
/// convolution before it, the pointwise one after it, or both. `readers` counts, by buffer, the
/// operands of the plan that read it.
Chain make_chain(std::span<const Step> steps, const Ints& readers, const KernelRequest& request);

}  // namespace tensorkiln::cpu
