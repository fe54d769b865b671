#pragma once

#include "ir/tensor.h"

namespace tensorkiln::verification {

/// How far `actual` is from `expected`. For floats it is the larger of the relative L2 error and
/// the largest difference over the largest value; for the rest, the share of elements that differ.
/// It is infinite for another shape, and for NaN or infinity in other places, except where only a
/// half-typed `expected` has overflowed. The values outside a mask are also judged by themselves.
double relative_error(const Tensor& actual, const Tensor& expected);

/// Whether `actual` has NaN or infinity where `expected` is finite.
bool loses_finiteness(const Tensor& actual, const Tensor& expected);

bool has_nan(const Tensor& tensor);

}  // namespace tensorkiln::verification
