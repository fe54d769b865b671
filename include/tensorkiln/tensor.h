#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "tensorkiln/error.h"

namespace tensorkiln {

enum class DType : std::uint8_t {
  boolean,
  uint8,
  uint16,
  uint32,
  uint64,
  int8,
  int16,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
};

/// NumPy's name for the type, such as "float32".
TENSORKILN_API std::string_view name_of(DType dtype);
/// Bytes in one element.
TENSORKILN_API std::size_t size_of(DType dtype);

struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };

  Kind kind = Kind::cpu;
  int index = 0;

  bool operator==(const Device&) const = default;
};

/// DLPack's codes in our terms. Both throw InputError for what TensorKiln does not have.
TENSORKILN_API DType dtype_from_dlpack(int code, int bits, int lanes);
TENSORKILN_API Device device_from_dlpack(int type, int index);

/// A tensor in memory that the caller owns.
struct TensorView {
  void* data = nullptr;
  DType dtype = DType::float32;
  std::vector<std::int64_t> shape = {};
  /// In elements. Empty means dense and row-major.
  std::vector<std::int64_t> strides = {};
  Device device = {};

  /// Views a `DLTensor`. This is a template so that callers bring their own `dlpack.h`.
  template <class DLTensor>
  static TensorView from_dlpack(const DLTensor& tensor) {
    TensorView view;
    view.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
    view.dtype = dtype_from_dlpack(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes);
    view.device = device_from_dlpack(tensor.device.device_type, tensor.device.device_id);
    view.shape.assign(tensor.shape, tensor.shape + tensor.ndim);
    if (tensor.strides != nullptr) {
      view.strides.assign(tensor.strides, tensor.strides + tensor.ndim);
    }
    return view;
  }
};

}  // namespace tensorkiln
