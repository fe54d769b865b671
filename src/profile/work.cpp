#include "profile/work.h"

#include "ops/composite.h"
#include "ops/conv.h"
#include "ops/gather.h"
#include "ops/matmul.h"

namespace tensorkiln {

double count_operations(const Step& step, const Bindings& bindings) {
  Dim terms = 0;
  if (step.as<ops::Conv>() != nullptr) {
    const Shape& filters = step.inputs[1].shape;
    terms = product(Shape(filters.begin() + 1, filters.end()));
  } else if (step.as<ops::MatMul>() != nullptr) {
    terms = step.inputs[0].shape.back();
  } else if (step.as<ops::Attention>() != nullptr) {
    terms = step.inputs[1].shape[2] * 2;
  }
  return 2 * static_cast<double>(terms.at(bindings)) *
         static_cast<double>(product(step.output.shape).at(bindings));
}

double count_bytes(const Step& step, const Bindings& bindings) {
  const auto distinct_elements = [&](const Operand& operand) {
    std::int64_t count = 1;
    for (int axis = 0; axis < operand.rank(); ++axis) {
      if (operand.strides[axis] != 0) count *= operand.shape[axis].at(bindings);
    }
    return count;
  };
  const std::int64_t results = distinct_elements(step.output);
  std::int64_t bytes = results * bytes_of(step.output.dtype);
  for (const Operand& operand : step.reads()) {
    const std::int64_t all = distinct_elements(operand);
    bytes += (step.as<ops::Gather>() != nullptr ? std::min(all, results) : all) *
             bytes_of(operand.dtype);
  }
  return static_cast<double>(bytes);
}

}  // namespace tensorkiln
