#pragma once

#include "ops/builder.h"

namespace tensorkiln::frontends::mxnet {

/// It is negative for a negative number.
Value cube_root(Builder& b, Value x);

}  // namespace tensorkiln::frontends::mxnet
