#pragma once

#include "frontends/onnx/call.h"

namespace tensorkiln::frontends::onnx {

/// NumPy's `matmul`, of operands whose sizes need only agree when the engine runs.
Value multiply_matrices(Builder& b, Sizes& sizes, Value x, Value y);

}  // namespace tensorkiln::frontends::onnx
