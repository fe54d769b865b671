#pragma once

#include "frontends/onnx/call.h"

namespace tensorkiln::frontends::onnx {

/// Each axis counted from the front. Throws InputError if one is out of range, or repeats.
Ints wrap_axes(Ints axes, std::int64_t rank);

/// Gives `make` the axes that a vector holds, ascending. If only the run will tell them, each set
/// that they may be gets a branch. Throws NotFixed if those are too many.
Value for_axes(Builder& b, Call& call, Value axes, std::int64_t rank,
               const std::function<Value(const Ints&)>& make);

/// A vector with an element for each axis of a tensor: those of `values` at `axes`, or at the first
/// axes if there are none, and `otherwise` elsewhere.
Value spread_over_axes(Builder& b, Call& call, Value values, MaybeValue axes, Value otherwise);

/// One element of a vector, with rank 0.
inline Value element_at(Builder& b, Value vector, std::int64_t place) {
  return b.reshape(b.slice(vector, 0, place, 1), {});
}

}  // namespace tensorkiln::frontends::onnx
