#include "verify/made_up_input.h"

#include <cmath>
#include <random>
#include <span>

namespace tensorkiln::verification {

Tensor made_up_input(const TensorInfo& info, const Ints& sizes) {
  std::mt19937 generator(std::hash<std::string>()(info.name));
  std::uniform_real_distribution<float> uniform(0x1p-8F, 1 - 0x1p-8F);
  const Tensor values = Tensor::empty(DType::float32, sizes);
  for (float& value : std::span(values.as<float>(), values.elements())) {
    value = is_float(info.dtype) ? uniform(generator) : std::round(uniform(generator));
  }
  return values.dense(info.dtype);
}

}  // namespace tensorkiln::verification
