#pragma once

// Operators whose result has a size that depends on data. Each makes the host read that size. It is
// a new one, unless the framework has a name for it already and the caller gives that as `count`.

#include "frontends/common/decompositions.h"

namespace tensorkiln::frontends {

using MaybeDim = std::optional<Dim>;

/// Where the elements that are not zero lie in row-major order, as an int64 vector.
Value places_of_true(Builder& b, Value x, const MaybeDim& count = {});
/// The same as coordinates: a vector for each axis.
Values coordinates_of_true(Builder& b, Value x, const MaybeDim& count = {});

/// The places of the boxes [N, 4] that ops::Suppress keeps, by descending score. Boxes of different
/// `groups`, which are whole numbers, do not suppress each other.
Value non_max_suppression(Builder& b, Value boxes, Value scores, MaybeValue groups, Value threshold,
                          const MaybeDim& count = {});

enum class UniqueOrder : std::uint8_t {
  sorted,
  first_seen,
  consecutive,  ///< Only neighbours count as the same.
};

/// All are int64 vectors.
struct Unique {
  Value first;    ///< Where each distinct slice first occurs.
  Value inverse;  ///< For each slice, which of the distinct ones it is.
  Value counts;
};

/// The distinct slices along axis 0, which must have a fixed size. NaN is unlike everything.
Unique find_unique(Builder& b, Value x, UniqueOrder order, const MaybeDim& count = {});

}  // namespace tensorkiln::frontends
