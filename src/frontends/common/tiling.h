#pragma once

#include "ops/builder.h"

namespace tensorkiln::frontends {

/// NumPy's `tile`: the shorter of the shape and `repeats` is filled with ones in front.
inline Value tile(Builder& b, Value x, Shape repeats) {
  Shape sizes = b.shape(x);
  const std::size_t rank = std::max(sizes.size(), repeats.size());
  sizes.insert(sizes.begin(), rank - sizes.size(), 1);
  repeats.insert(repeats.begin(), rank - repeats.size(), 1);
  Shape single;
  Shape repeated;
  Shape result;
  for (std::size_t i = 0; i < rank; ++i) {
    single.insert(single.end(), {1, sizes[i]});
    repeated.insert(repeated.end(), {repeats[i], sizes[i]});
    result.push_back(repeats[i] * sizes[i]);
  }
  return b.reshape(b.broadcast(b.reshape(x, single), repeated), result);
}

}  // namespace tensorkiln::frontends
