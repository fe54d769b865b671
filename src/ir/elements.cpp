#include "ir/elements.h"

#include <cmath>
#include <limits>

#include "ir/half.h"

namespace tensorkiln {
namespace {

/// One byte, true unless zero. Reading a caller's bytes as `bool` would trust them to be 0 or 1.
struct Flag {
  std::uint8_t byte;
};

template <class Body>
void with_stored_type(DType dtype, Body body) {
  switch (dtype) {
    case DType::boolean: return body(Flag{});
    case DType::uint8: return body(std::uint8_t{});
    case DType::uint16: return body(std::uint16_t{});
    case DType::uint32: return body(std::uint32_t{});
    case DType::uint64: return body(std::uint64_t{});
    case DType::int8: return body(std::int8_t{});
    case DType::int16: return body(std::int16_t{});
    case DType::int32: return body(std::int32_t{});
    case DType::int64: return body(std::int64_t{});
    case DType::float16: return body(Float16{});
    case DType::bfloat16: return body(BFloat16{});
    case DType::float32: return body(float{});
    case DType::float64: return body(double{});
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<From, Flag>) {
    return value.byte != 0;
  } else if constexpr (std::is_same_v<To, Flag>) {
    return {value != 0};
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    // Out of range, C++ leaves the cast undefined. Wrap through 64 bits, as PyTorch does.
    if (std::abs(value) < 0x1p63) return static_cast<To>(static_cast<std::int64_t>(value));
    const bool fits = std::is_same_v<To, std::uint64_t> && value > 0 && value < 0x1p64;
    return fits ? static_cast<To>(value) : std::numeric_limits<To>::min();
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace

void for_each_index(const Ints& sizes, const std::function<void(const Ints&)>& visit) {
  Ints index(sizes.size(), 0);
  for (std::int64_t left = product(sizes); left > 0; --left) {
    visit(index);
    for (auto axis = std::ssize(sizes) - 1; axis >= 0 && ++index[axis] == sizes[axis]; --axis) {
      index[axis] = 0;
    }
  }
}

void for_each_run(const Tensors& tensors,
                  const std::function<void(std::span<const Run>, std::int64_t)>& visit) {
  const Loops loops = coalesce(to_shape(tensors[0].sizes),
                               map(tensors, [](const Tensor& t) { return to_shape(t.strides); }),
                               tensors[0].order());
  const std::vector<Ints> strides = map(loops.strides, static_sizes);
  Ints outer = static_sizes(loops.sizes);
  const std::int64_t length = outer.back();
  outer.pop_back();

  std::vector<Run> runs(tensors.size());
  for_each_index(outer, [&](const Ints& index) {
    for (std::int64_t start = 0; start < length; start += kRunLength) {
      for (std::size_t i = 0; i < tensors.size(); ++i) {
        const std::int64_t offset = offset_of(index, strides[i]) + start * strides[i].back();
        const DType dtype = tensors[i].dtype;
        runs[i] = {tensors[i].data + offset * bytes_of(dtype), strides[i].back(), dtype};
      }
      visit(runs, std::min(kRunLength, length - start));
    }
  });
}

template <class Carrier>
void load(const Run& from, std::int64_t count, Carrier* to) {
  with_stored_type(from.dtype, [&]<class T>(T) {
    const T* source = reinterpret_cast<const T*>(from.data);
    const std::int64_t stride = from.stride;
    for (std::int64_t i = 0; i < count; ++i) to[i] = convert<Carrier>(source[i * stride]);
  });
}

template <class Carrier>
void store(const Carrier* from, std::int64_t count, const Run& to) {
  with_stored_type(to.dtype, [&]<class T>(T) {
    T* target = reinterpret_cast<T*>(to.data);
    const std::int64_t stride = to.stride;
    for (std::int64_t i = 0; i < count; ++i) target[i * stride] = convert<T>(from[i]);
  });
}

template void load(const Run&, std::int64_t, float*);
template void load(const Run&, std::int64_t, double*);
template void load(const Run&, std::int64_t, std::int64_t*);
template void store(const float*, std::int64_t, const Run&);
template void store(const double*, std::int64_t, const Run&);
template void store(const std::int64_t*, std::int64_t, const Run&);

}  // namespace tensorkiln
