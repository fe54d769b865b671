#pragma once

// What several frameworks have an operator for, spelled once in primitives. Operands have one type,
// which is never a half type: widen them first.

#include "ops/builder.h"
#include "ops/pool.h"

namespace tensorkiln::frontends {

using MaybeValue = std::optional<Value>;

/// The size as an int64 of rank 0.
Value size_value(Builder& b, const Dim& size);
/// `first`, `first + step`, ... as int64.
Value counting(Builder& b, const Dim& count, const Dim& first = 0, const Dim& step = 1);

Value logical_not(Builder& b, Value x);
Value is_nan(Builder& b, Value x);
/// Rounds towards minus infinity, as Python's `//` does.
Value floor_divide(Builder& b, Value x, Value y);
/// Has the divisor's sign, as Python's `%` does.
Value modulo(Builder& b, Value x, Value y);

Value clamp(Builder& b, Value x, Builder::Term low, Builder::Term high);
Value hard_sigmoid(Builder& b, Value x);
Value gelu(Builder& b, Value x);
Value gelu_tanh(Builder& b, Value x);
Value softmax(Builder& b, Value x, std::int64_t axis);
Value log_softmax(Builder& b, Value x, std::int64_t axis);

/// A vector, shaped to broadcast along axis 1 of a tensor of that rank.
Value by_channel(Builder& b, Value vector, int rank);
Value scale_and_shift(Builder& b, Value x, MaybeValue scale, MaybeValue shift);
/// Gives `x` a mean of 0 and a variance of 1 over the axes.
Value standardize(Builder& b, Value x, const Ints& axes, double epsilon);
/// Normalises axis 1 by stored statistics. All but `x` are vectors.
Value batch_norm(Builder& b, Value x, Value mean, Value variance, MaybeValue weight,
                 MaybeValue bias, double epsilon);

/// NumPy's `matmul`: vectors are allowed, and the leading axes broadcast.
Value matmul(Builder& b, Value x, Value y);
/// Pools [N, C, ...] to the given spatial sizes.
Value adaptive_pool(Builder& b, ops::Pooling kind, Value x, const Shape& sizes);
/// Where the first maximum or minimum lies along the axis, which remains with size 1. NaN wins.
Value index_of_extreme(Builder& b, ops::Reduction kind, Value x, std::int64_t axis);

/// `x` with `part` in place of the elements of one axis that are `step` apart from `start`.
Value replace_slice(Builder& b, Value x, Value part, std::int64_t axis, const Dim& start,
                    std::int64_t step);

}  // namespace tensorkiln::frontends
