#pragma once

#include "frontends/onnx/call.h"

namespace tensorkiln::frontends::onnx {

/// The least and the greatest value of an integer type.
std::pair<double, double> range_of(Element element);

/// Rounds floats to the nearest value of the type. What lies beyond an integer type's range is
/// clamped, and with `saturates` so is what lies beyond a floating-point one's.
Operand round_to(Builder& b, Value x, Element element, bool saturates = true);

}  // namespace tensorkiln::frontends::onnx
