#pragma once

// Searches and running extremes, in as many steps as the axis's largest size has bits.

#include "frontends/common/decompositions.h"

namespace tensorkiln::frontends {

/// Which side of equal elements a value is put on.
enum class Side : std::uint8_t { left, right };

/// Where each value would go along the last axis of `sorted`, as int64. That is a vector, or has
/// the leading axes of `values`. NaN goes last.
Value search_sorted(Builder& b, Value sorted, Value values, Side side);

/// The running minimum or maximum, and the last place that has it. NaN wins.
std::pair<Value, Value> running_extreme(Builder& b, ops::Reduction kind, Value x,
                                        std::int64_t axis);
/// `log(cumsum(exp(x)))`, without the overflow.
Value running_log_sum_exp(Builder& b, Value x, std::int64_t axis);

/// `log(exp(x) + exp(y))`, without the overflow.
Value log_add_exp(Builder& b, Value x, Value y);

}  // namespace tensorkiln::frontends
