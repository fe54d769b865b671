#pragma once

// Sizes and places as float64, which no precision setting narrows.

#include "frontends/common/decompositions.h"

namespace tensorkiln::frontends {

inline Value real(Builder& b, const Dim& size) {
  return b.cast(size_value(b, size), DType::float64);
}

/// `first`, `first + step`, ...
inline Value reals(Builder& b, const Dim& count, const Dim& first = 0, const Dim& step = 1) {
  return b.cast(counting(b, count, first, step), DType::float64);
}

/// As arithmetic in `dtype` would leave it, since that decides ties.
inline Value rounded(Builder& b, Value x, DType dtype = DType::float32) {
  return b.cast(b.cast(x, dtype), DType::float64);
}

/// Whole coordinates as indices of an axis, held at its ends. They are clamped as integers, so that
/// NaN too gives a place.
inline Value place_within(Builder& b, Value whole, const Dim& size) {
  return clamp(b, b.cast(whole, DType::int64), 0.0, size_value(b, size - 1));
}

}  // namespace tensorkiln::frontends
