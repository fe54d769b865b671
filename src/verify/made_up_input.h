#pragma once

#include "ir/tensor.h"
#include "tensorkiln/engine.h"

namespace tensorkiln::verification {

/// The same for a given name and shape. Floats lie between 0 and 1, where most functions are
/// defined. The rest are 0 or 1, which suits masks and indices alike.
Tensor made_up_input(const TensorInfo& info, const Ints& sizes);

}  // namespace tensorkiln::verification
