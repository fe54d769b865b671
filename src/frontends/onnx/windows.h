#pragma once

#include "frontends/onnx/call.h"

namespace tensorkiln::frontends::onnx {

/// The window that a node's strides, dilations and pads give to a kernel of that size.
ops::Window read_window(Call& call, const Ints& size);

/// The convolution that a node's attributes describe, with no bias.
Value convolve(Builder& b, Call& call, Value x, Value weight);

/// The spatial sizes of weights, which the attribute `kernel_shape` may repeat.
Ints kernel_size(Builder& b, Call& call, Value weight);

/// Averages `x` over the node's window.
Value average_pool(Builder& b, Call& call, Value x);

}  // namespace tensorkiln::frontends::onnx
