#pragma once

#include "ir/tensor.h"

namespace tensorkiln::cpu {

/// Uninitialised bytes for weights or activations. A large block lies on huge pages where the
/// system has them, and goes back to the system when it is freed.
Tensor allocate_pages(std::int64_t bytes);

}  // namespace tensorkiln::cpu
