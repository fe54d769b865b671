#pragma once

#include <limits>

namespace tensorkiln::frontends::onnx {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

}  // namespace tensorkiln::frontends::onnx
