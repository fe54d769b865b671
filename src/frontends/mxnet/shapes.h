#pragma once

// MXNet's rules for shapes, which converters of several families share.

#include "frontends/mxnet/call.h"

namespace tensorkiln::frontends::mxnet {

/// Refuses the node unless a weight has the shape that the attributes and the data imply.
void expect_shape(const Builder& b, Value weight, std::string_view name, const Shape& shape);
void expect_rank(const Builder& b, Value x, int rank);

/// Where `x` and `shape` have varying sizes that cannot be proved equal, gives `x` those of
/// `shape`, and has the engine check that they are. The last axes correspond.
Value assume_sizes(Builder& b, Value x, const Shape& shape);
/// The same for operands that must have one shape. A constant is broadcast instead, since MXNet
/// infers the unknown sizes of zeros and ones from their use.
Values with_one_shape(Builder& b, Values operands);

/// A reshape whose number of elements the engine checks, where that cannot be proved.
Value checked_reshape(Builder& b, Value x, const Shape& to);
/// A slice that the engine checks likewise.
Value checked_slice(Builder& b, Value x, std::int64_t axis, const Dim& start, const Dim& count);
/// Merges the axes before `axis`, and those from it on.
Value as_matrix(Builder& b, Value x, std::int64_t axis);
Value as_vector(Builder& b, Value x);

/// Repeats each element along the axis.
Value repeat_elements(Builder& b, Value x, std::int64_t axis, std::int64_t repeats);

}  // namespace tensorkiln::frontends::mxnet
