#pragma once

#include "ops/builder.h"
#include "ops/conv.h"

namespace tensorkiln::frontends {

/// The transpose of `conv`, for [N, C, ...] and weights [C, K / groups, ...]. `extra` lengthens
/// each spatial axis of the result at its end.
Value transposed_conv(Builder& b, Value x, Value weight, const ops::Conv& conv, const Ints& extra);

}  // namespace tensorkiln::frontends
