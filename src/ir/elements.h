#pragma once

// Walking and converting the elements of host tensors. Code is written once for a carrier type
// (double, float or int64) and meets the stored types only in load and store.

#include <functional>
#include <span>

#include "ir/tensor.h"

namespace tensorkiln {

/// Evenly spaced elements.
struct Run {
  std::byte* data;
  std::int64_t stride;
  DType dtype;
};

constexpr std::int64_t kRunLength = 512;

/// Walks tensors of one shape in step, in the first one's memory order, at most kRunLength elements
/// at a time.
void for_each_run(const Tensors& tensors,
                  const std::function<void(std::span<const Run>, std::int64_t count)>& visit);

/// Visits every index of a shape in row-major order.
void for_each_index(const Ints& sizes, const std::function<void(const Ints&)>& visit);

inline std::int64_t offset_of(const Ints& index, const Ints& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
}

template <class Carrier>
void load(const Run& from, std::int64_t count, Carrier* to);

template <class Carrier>
void store(const Carrier* from, std::int64_t count, const Run& to);

/// Calls `body` with a value of the carrier that holds `dtype` exactly.
template <class Body>
auto with_carrier(DType dtype, Body body) {
  return is_float(dtype) ? body(double{}) : body(std::int64_t{});
}

template <class Carrier>
constexpr DType kCarrierType = std::is_same_v<Carrier, double> ? DType::float64 : DType::int64;

}  // namespace tensorkiln
