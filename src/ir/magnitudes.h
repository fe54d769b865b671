#pragma once

#include "ir/tensor.h"

namespace tensorkiln {

struct Magnitudes {
  double largest_finite = 0;
  bool all_finite = true;
};

Magnitudes magnitudes_of(const Tensor& tensor);

/// The greatest of the values that a mask has put in, such as -1e4 or -1e9, or else minus infinity.
/// They lie far below all others, and would hide the errors of those.
double mask_ceiling(const Tensor& tensor);

}  // namespace tensorkiln
