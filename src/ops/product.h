#pragma once

#include "ops/conv.h"
#include "ops/matmul.h"

namespace tensorkiln::ops {

/// Whether it is a convolution or a matmul, whose second input is its weights.
inline bool is_product(const Op& op) { return op.is<Conv>() || op.is<MatMul>(); }

}  // namespace tensorkiln::ops
