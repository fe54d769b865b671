#pragma once

#include "frontends/aten/call.h"

namespace tensorkiln::frontends::aten {

/// PyTorch's indices with each mask replaced by the coordinates that it chooses. `chosen` is the
/// shape that indexing gives, or one that broadcasts to it, and so says how many those are.
std::vector<MaybeValue> without_masks(Builder& b, Value x, const std::vector<MaybeValue>& indices,
                                      const Shape& chosen);

}  // namespace tensorkiln::frontends::aten
