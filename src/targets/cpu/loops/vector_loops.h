#pragma once

// The innermost loops, over float32. Each is compiled for several instruction sets, and the best
// that the processor has is chosen when it first runs. No pointer needs to be aligned.

#include <array>

#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace tensorkiln::cpu {

/// The operands of a function. Those that it does not take repeat the first.
using Arguments = std::array<const float*, 3>;

/// `out[i] = fn(arguments[0][i], ...)`, where truth is 0 or 1. `out` may be one of the arguments.
using MapLoop = void (*)(const Arguments& arguments, float* out, std::int64_t count);

/// The loop for a function with a result of type `dtype`, which for a cast is float32, a half type
/// or boolean. Null if there is none.
MapLoop map_loop(ops::Fn fn, DType dtype);

/// Evenly spaced places.
struct Stretch {
  std::int64_t count = 1;
  std::int64_t stride = 0;
};

/// A loop nest, outermost first.
using Stretches = std::array<Stretch, 3>;

// Both reductions combine in pairs, so that the error of a sum grows only with the logarithm of its
// length. `mean` is taken as `sum`.

/// Combines the rows that start at the given places, element by element, and divides the result.
void reduce_rows(ops::Reduction kind, const float* first, const Stretches& rows, float divisor,
                 float* out, std::int64_t width);

/// Combines consecutive elements.
float reduce_run(ops::Reduction kind, const float* values, std::int64_t count);

}  // namespace tensorkiln::cpu
