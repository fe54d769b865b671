#pragma once

#include "frontends/common/decompositions.h"

namespace tensorkiln::frontends {

/// [N, C, ...] as [N, groups, C / groups, ...].
inline Value group_channels(Builder& b, Value x, const Dim& groups) {
  Shape shape = b.shape(x);
  shape[1] = floor_div(shape[1], groups);
  shape.insert(shape.begin() + 1, groups);
  return b.reshape(x, shape);
}

}  // namespace tensorkiln::frontends
