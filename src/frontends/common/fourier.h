#pragma once

// Discrete Fourier transforms, as matmuls. The last axis of every operand and result holds the
// parts of a number: real and imaginary, or only the real one. No transform is normalised.

#include "frontends/common/decompositions.h"

namespace tensorkiln::frontends {

/// The sign of the exponent is negative going forward.
enum class Direction : std::uint8_t { forward, inverse };

/// Transforms an axis that is first cut, or filled with zeros, to `length`. The result is complex.
Value dft(Builder& b, Value x, std::int64_t axis, const Dim& length, Direction direction);
/// The first `length / 2 + 1` results of `dft`, which for a real operand determine the rest.
Value half_dft(Builder& b, Value x, std::int64_t axis, const Dim& length, Direction direction);
/// `dft` of the conjugate-symmetric sequence that starts with `x`. The result has only real parts.
Value symmetric_dft(Builder& b, Value x, std::int64_t axis, const Dim& length, Direction direction);

/// Of two complex values, which broadcast.
Value complex_multiply(Builder& b, Value x, Value y);

}  // namespace tensorkiln::frontends
