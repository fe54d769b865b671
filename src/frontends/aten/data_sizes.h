#pragma once

#include "frontends/aten/call.h"

namespace tensorkiln::frontends::aten {

/// PyTorch's indices with each mask replaced by the coordinates that it chooses. `chosen` is the
/// shape that indexing gives, and so says how many those are, but for a size of 1 that may
/// broadcast.
std::vector<MaybeValue> without_masks(Builder& b, Value x, const std::vector<MaybeValue>& indices,
                                      const Shape& chosen, bool may_broadcast);

}  // namespace tensorkiln::frontends::aten
