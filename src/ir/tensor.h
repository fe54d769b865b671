#pragma once

#include <memory>

#include "ir/layout.h"
#include "ir/type.h"

namespace tensorkiln {

/// A strided tensor in host memory. Copies share the elements.
struct Tensor {
  DType dtype = DType::float32;
  Ints sizes;
  Ints strides;  ///< In elements.
  std::byte* data = nullptr;
  std::shared_ptr<const void> owner;  ///< Null for memory that somebody else keeps alive.

  /// Uninitialised, dense and aligned for any vector instruction.
  static Tensor empty(DType dtype, const Ints& sizes);
  static Tensor empty(DType dtype, const Ints& sizes, const AxisOrder& order);
  static Tensor scalar(DType dtype, double value);
  static Tensor scalar(DType dtype, std::int64_t value);
  static Tensor borrow(const TensorView& view);

  int rank() const { return static_cast<int>(sizes.size()); }
  std::int64_t elements() const { return product(sizes); }
  /// From the first element to the end of the last. The strides must not be negative.
  std::int64_t span_bytes() const;
  Type type() const { return {dtype, to_shape(sizes)}; }
  AxisOrder order() const { return order_of(to_shape(sizes), to_shape(strides)); }
  TensorView view() const { return {data, dtype, sizes, strides, {}}; }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
  /// The first element.
  double item() const;

  /// Other elements of the same memory. The layout's offset counts from this tensor's start.
  Tensor restrided(const Ints& new_sizes, const Layout& layout) const;
  Tensor broadcast_to(const Ints& new_sizes) const;
  /// A tensor of that type, dense in that order. It shares the elements if this one already is.
  Tensor dense(DType new_dtype, const AxisOrder& order) const;
  Tensor dense(DType new_dtype) const { return dense(new_dtype, row_major(rank())); }
  /// A copy that owns its memory and keeps the order of the axes.
  Tensor clone(DType new_dtype) const;
};

using Tensors = std::vector<Tensor>;

/// Copies between tensors of one shape, converting the type as a C cast would.
void copy(const Tensor& from, const Tensor& to);

/// The strides that stretch a tensor to `target`, by NumPy's rule.
Shape broadcast_strides(const Shape& shape, const Shape& strides, const Shape& target);

}  // namespace tensorkiln
