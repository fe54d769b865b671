#pragma once

// Operators that choose elements by their place, spelled in `gather`. Axes count from the front.

#include "frontends/common/decompositions.h"

namespace tensorkiln::frontends {

/// What a negative index means.
enum class Negative : std::uint8_t { is_error, counts_from_end };

/// A vector, shaped to broadcast along one axis of a tensor of that rank.
Value along(Builder& b, Value vector, std::int64_t axis, int rank);

/// NumPy's `x[indices]`, where an absent index stands for `:`, as the operands of `gather`.
struct Indexing {
  Indexing(Builder& b, Value x, const std::vector<MaybeValue>& given);

  Value source;    ///< `x` transposed by `order`, with axes of size 1 put in.
  Ints order;      ///< Brings the indexed axes together.
  Ints axes;       ///< Of `source`.
  Values indices;  ///< By indexed axis.
  Shape gathered;  ///< The shape that `gather` gives.
  Shape result;    ///< The same, without the axes that were put in.
};

Value index(Builder& b, Value x, const std::vector<MaybeValue>& indices, Negative negative);
/// Replaces an axis by the axes of `indices`.
Value take(Builder& b, Value x, std::int64_t axis, Value indices, Negative negative);
/// For each element of `indices`, that of `x` at the same place but for one axis.
Value take_along(Builder& b, Value x, std::int64_t axis, Value indices, Negative negative);
/// Rearranges several axes at once, each by a vector of places.
Value remap(Builder& b, Value x, const std::map<std::int64_t, Value>& places);

/// A diagonal of two axes, as the operands of `index` for the tensor transposed by `order`.
struct Diagonal {
  /// A positive offset is above the main diagonal.
  Diagonal(Builder& b, Value x, std::int64_t rows, std::int64_t columns, const Dim& offset,
           const Dim& count);

  Ints order;
  std::vector<MaybeValue> indices;
};

Value flattened(Builder& b, Value x);
Value flip(Builder& b, Value x, const Ints& axes);

enum class Border : std::uint8_t { reflect, replicate, circular };
/// The places, for `remap`, that extend an axis with its own elements. A negative amount crops.
Value padded_places(Builder& b, Border border, const Dim& size, const Dim& before,
                    const Dim& after);

}  // namespace tensorkiln::frontends
