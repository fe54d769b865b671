#pragma once

#include "frontends/onnx/call.h"

namespace tensorkiln::frontends::onnx {

/// The real numbers that a node's input stands for. Its scale and zero point are the next two
/// inputs, and if they are vectors, lie along that axis.
Value read_quantized(Builder& b, Call& call, int input, std::int64_t axis = 0);

/// `x` as integers, by the scale that is that input and the zero point after it. `otherwise` is
/// their type if there is no zero point.
Value write_quantized(Builder& b, Call& call, Value x, int scale, DType otherwise,
                      std::int64_t axis = 0);

/// An int32 bias, whose unit is the product of two scales, as a float32 vector.
Value read_quantized_bias(Builder& b, Call& call, int bias, int x_scale, int weight_scale);

}  // namespace tensorkiln::frontends::onnx
