#pragma once

// The writing twins of indexing.h. Updates have the type of `x`.

#include "frontends/common/indexing.h"
#include "ops/scatter.h"

namespace tensorkiln::frontends {

/// `x` after NumPy's `x[indices] = updates`, which are broadcast.
Value put(Builder& b, Value x, const std::vector<MaybeValue>& indices, Value updates,
          ops::Update update, Negative negative);
/// `x`, updated where `take_along` would read it. The updates broadcast to the indices.
Value put_along(Builder& b, Value x, std::int64_t axis, Value indices, Value updates,
                ops::Update update, Negative negative);

}  // namespace tensorkiln::frontends
