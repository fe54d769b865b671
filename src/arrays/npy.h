#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "ir/tensor.h"

namespace tensorkiln {

/// What a .npy file says of its array.
struct NpyHeader {
  DType dtype = DType::float32;
  bool big_endian = false;
  bool fortran_order = false;
  Ints sizes;
};

/// `take(count)` gives the file's next bytes, and fewer only at its end. Throws FormatError.
NpyHeader read_npy_header(const std::function<std::string(std::size_t)>& take);

/// Throws FormatError unless the array's elements take `count` bytes.
void expect_npy_bytes(const NpyHeader& header, std::uint64_t count);

/// The array whose elements are in `bytes`, in memory of its own. Throws FormatError.
Tensor parse_npy_elements(const NpyHeader& header, std::string_view bytes);

/// The array in the bytes of a .npy file, in memory of its own. Throws FormatError with the cause.
Tensor parse_npy(std::string_view bytes);

/// The bytes of a .npy file. NumPy has no bfloat16, so that becomes float32.
std::string to_npy(const Tensor& tensor);

}  // namespace tensorkiln
