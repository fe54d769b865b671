#include "ir/tensor.h"

#include <cstdlib>
#include <cstring>

#include "ir/elements.h"

namespace tensorkiln {
namespace {

constexpr std::int64_t kAlignment = 64;

template <class Carrier>
void convert(const Tensor& from, const Tensor& to) {
  std::array<Carrier, kRunLength> values;
  for_each_run({to, from}, [&](std::span<const Run> runs, std::int64_t count) {
    load(runs[1], count, values.data());
    store(values.data(), count, runs[0]);
  });
}

template <class Word>
void move_words(const Tensor& from, const Tensor& to) {
  for_each_run({to, from}, [&](std::span<const Run> runs, std::int64_t count) {
    auto* target = reinterpret_cast<Word*>(runs[0].data);
    const auto* source = reinterpret_cast<const Word*>(runs[1].data);
    if (runs[0].stride == 1 && runs[1].stride == 1) {
      std::memcpy(target, source, count * sizeof(Word));
      return;
    }
    for (std::int64_t i = 0; i < count; ++i)
      target[i * runs[0].stride] = source[i * runs[1].stride];
  });
}

}  // namespace

Tensor Tensor::empty(DType dtype, const Ints& sizes) {
  return empty(dtype, sizes, iota(0, std::ssize(sizes)));
}

Tensor Tensor::empty(DType dtype, const Ints& sizes, const AxisOrder& order) {
  const Shape shape = to_shape(sizes);
  const std::int64_t bytes = (product(shape) * bytes_of(dtype) + kAlignment).value();
  void* memory = std::aligned_alloc(kAlignment, bytes / kAlignment * kAlignment);
  TK_REQUIRE(DeviceError, memory != nullptr, "out of host memory for {} bytes", bytes);
  return {dtype, sizes, static_sizes(dense_strides(shape, order)), static_cast<std::byte*>(memory),
          std::shared_ptr<void>(memory, std::free)};
}

Tensor Tensor::scalar(DType dtype, double value) {
  Tensor result = empty(dtype, {});
  store(&value, 1, {result.data, 1, dtype});
  return result;
}

Tensor Tensor::scalar(DType dtype, std::int64_t value) {
  Tensor result = empty(dtype, {});
  store(&value, 1, {result.data, 1, dtype});
  return result;
}

Tensor Tensor::borrow(const TensorView& view) {
  return {view.dtype, view.shape, view.strides.empty() ? dense_strides(view.shape) : view.strides,
          static_cast<std::byte*>(view.data), nullptr};
}

std::int64_t Tensor::span_bytes() const {
  if (contains(sizes, 0)) return 0;
  Dim span = 1;
  for (int axis = 0; axis < rank(); ++axis) span = span + Dim(sizes[axis] - 1) * strides[axis];
  return (span * bytes_of(dtype)).value();
}

double Tensor::item() const {
  TK_ASSERT(elements() > 0);
  double value = 0;
  load({data, 1, dtype}, 1, &value);
  return value;
}

Tensor Tensor::restrided(const Ints& new_sizes, const Layout& layout) const {
  const std::int64_t offset = contains(new_sizes, 0) ? 0 : layout.offset.value();
  return {dtype, new_sizes, static_sizes(layout.strides), data + offset * bytes_of(dtype), owner};
}

Tensor Tensor::broadcast_to(const Ints& new_sizes) const {
  return restrided(new_sizes,
                   {broadcast_strides(to_shape(sizes), to_shape(strides), to_shape(new_sizes))});
}

Tensor Tensor::dense(DType new_dtype, const AxisOrder& order) const {
  const Shape shape = to_shape(sizes);
  if (new_dtype == dtype && is_dense(shape, to_shape(strides), order)) {
    return restrided(sizes, {dense_strides(shape, order)});
  }
  Tensor result = empty(new_dtype, sizes, order);
  copy(*this, result);
  return result;
}

Tensor Tensor::clone(DType new_dtype) const {
  Tensor result = empty(new_dtype, sizes, order());
  copy(*this, result);
  return result;
}

void copy(const Tensor& from, const Tensor& to) {
  TK_ASSERT(from.sizes == to.sizes);
  if (from.dtype != to.dtype) {
    return is_float(from.dtype) || (from.dtype == DType::uint64 && is_float(to.dtype))
               ? convert<double>(from, to)
               : convert<std::int64_t>(from, to);
  }
  switch (size_of(to.dtype)) {
    case 1: return move_words<std::uint8_t>(from, to);
    case 2: return move_words<std::uint16_t>(from, to);
    case 4: return move_words<std::uint32_t>(from, to);
    default: return move_words<std::uint64_t>(from, to);
  }
}

Shape broadcast_strides(const Shape& shape, const Shape& strides, const Shape& target) {
  Shape result(target.size(), 0);
  const std::size_t added = target.size() - shape.size();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) result[added + axis] = strides[axis];
  }
  return result;
}

}  // namespace tensorkiln
