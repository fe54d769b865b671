#pragma once

#include "ops/builder.h"

namespace tensorkiln::frontends {

/// NumPy's `einsum`, as matmuls from left to right. Axes of size 1 broadcast.
Value einsum(Builder& b, std::string equation, const Values& operands);

}  // namespace tensorkiln::frontends
