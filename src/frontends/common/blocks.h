#pragma once

// Moving square blocks of pixels between the channels and the plane of an image [N, C, H, W].

#include "ops/builder.h"

namespace tensorkiln::frontends {

/// A reshape that has the engine check its number of elements, in the front end's own way.
using CheckedReshape = std::function<Value(Value, const Shape&)>;

/// With `depth_first`, a block's pixels are neighbouring channels, as in PyTorch's pixel shuffle.
inline Value depth_to_space(Builder& b, Value x, const Dim& side, const CheckedReshape& reshape,
                            bool depth_first = false) {
  const Shape from = b.shape(x);
  const Dim depth = floor_div(from[1], side * side);
  const Value blocks = depth_first
                           ? b.transpose(reshape(x, {from[0], depth, side, side, from[2], from[3]}),
                                         {0, 1, 4, 2, 5, 3})
                           : b.transpose(reshape(x, {from[0], side, side, depth, from[2], from[3]}),
                                         {0, 3, 4, 1, 5, 2});
  return b.reshape(blocks, {from[0], depth, from[2] * side, from[3] * side});
}

inline Value space_to_depth(Builder& b, Value x, const Dim& side, const CheckedReshape& reshape) {
  const Shape from = b.shape(x);
  const Dim rows = floor_div(from[2], side);
  const Dim columns = floor_div(from[3], side);
  const Value blocks = reshape(x, {from[0], from[1], rows, side, columns, side});
  return b.reshape(b.transpose(blocks, {0, 3, 5, 1, 2, 4}),
                   {from[0], from[1] * side * side, rows, columns});
}

}  // namespace tensorkiln::frontends
