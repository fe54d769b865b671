#include "ir/magnitudes.h"

#include <cmath>

#include "ir/elements.h"

namespace tensorkiln {

Magnitudes magnitudes_of(const Tensor& tensor) {
  Magnitudes result;
  std::array<double, kRunLength> values;
  for_each_run({tensor}, [&](std::span<const Run> runs, std::int64_t count) {
    load(runs[0], count, values.data());
    for (const double value : std::span(values).first(count)) {
      if (!std::isfinite(value)) {
        result.all_finite = false;
      } else if (std::abs(value) > result.largest_finite) {
        result.largest_finite = std::abs(value);
      }
    }
  });
  return result;
}

}  // namespace tensorkiln
