#pragma once

#include "ir/tensor.h"

namespace tensorkiln {

struct Magnitudes {
  double largest_finite = 0;
  bool all_finite = true;
};

Magnitudes magnitudes_of(const Tensor& tensor);

}  // namespace tensorkiln
