#pragma once

#include <string>
#include <string_view>

#include "ir/tensor.h"

namespace tensorkiln {

/// The array in the bytes of a .npy file, in memory of its own. Throws FormatError with the cause.
Tensor parse_npy(std::string_view bytes);

/// The bytes of a .npy file. NumPy has no bfloat16, so that becomes float32.
std::string to_npy(const Tensor& tensor);

}  // namespace tensorkiln
