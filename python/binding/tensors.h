#pragma once

// Host tensors on their way to and from the comparisons.

#include <nanobind/ndarray.h>

#include <nlohmann/json.hpp>

#include "binding.h"
#include "ir/tensor.h"

namespace tensorkiln::python {

/// A copy of a NumPy array or of a DLPack capsule's tensor.
inline Tensor to_tensor(nb::handle object) {
  const TensorView view = view_of(object);
  TK_REQUIRE(InputError, view.device == Device{}, "expected a tensor in host memory");
  Tensor owned = Tensor::empty(view.dtype, view.shape);
  copy(Tensor::borrow(view), owned);
  return owned;
}

inline Tensors to_tensors(nb::handle sequence) {
  Tensors tensors;
  for (const nb::handle item : sequence) tensors.push_back(to_tensor(item));
  return tensors;
}

/// NumPy has no bfloat16, so that becomes float32.
inline nb::object to_array(const Tensor& tensor) {
  auto held = std::make_unique<Tensor>(
      tensor.dense(tensor.dtype == DType::bfloat16 ? DType::float32 : tensor.dtype));
  const Tensor& dense = *held;
  const nb::capsule owner(held.release(), [](void* p) noexcept { delete static_cast<Tensor*>(p); });
  using Code = nb::dlpack::dtype_code;
  const Code code = dense.dtype == DType::boolean ? Code::Bool
                    : is_float(dense.dtype)       ? Code::Float
                    : is_signed(dense.dtype)      ? Code::Int
                                                  : Code::UInt;
  const std::vector<std::size_t> shape(dense.sizes.begin(), dense.sizes.end());
  const nb::dlpack::dtype dtype{static_cast<std::uint8_t>(code),
                                static_cast<std::uint8_t>(8 * size_of(dense.dtype)), 1};
  return nb::cast(
      nb::ndarray<nb::numpy>(dense.data, shape.size(), shape.data(), owner, nullptr, dtype));
}

inline nb::list to_arrays(const Tensors& tensors) {
  nb::list arrays;
  for (const Tensor& tensor : tensors) arrays.append(to_array(tensor));
  return arrays;
}

/// The text and the JSON of a report. Names in it may have any bytes.
template <class Report>
nb::tuple to_forms(const Report& report) {
  const std::string text = to_text(report);
  const std::string json =
      to_json(report).dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
  return nb::make_tuple(nb::bytes(text.data(), text.size()), nb::bytes(json.data(), json.size()));
}

inline std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

}  // namespace tensorkiln::python
