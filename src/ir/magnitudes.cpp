#include "ir/magnitudes.h"

#include <cmath>
#include <limits>

#include "ir/elements.h"

namespace tensorkiln {
namespace {

template <class Visit>
void for_each_value(const Tensor& tensor, Visit visit) {
  std::array<double, kRunLength> values;
  for_each_run({tensor}, [&](std::span<const Run> runs, std::int64_t count) {
    load(runs[0], count, values.data());
    for (const double value : std::span(values).first(count)) visit(value);
  });
}

}  // namespace

Magnitudes magnitudes_of(const Tensor& tensor) {
  Magnitudes result;
  for_each_value(tensor, [&](double value) {
    if (!std::isfinite(value)) {
      result.all_finite = false;
    } else if (std::abs(value) > result.largest_finite) {
      result.largest_finite = std::abs(value);
    }
  });
  return result;
}

double mask_ceiling(const Tensor& tensor) {
  constexpr double kWeakestMask = -9000;  // -1e4, with a score added to it.
  constexpr double kLeastGap = 30;
  constexpr double kNone = -std::numeric_limits<double>::infinity();
  double ceiling = kNone;
  double largest_other = 0;
  for_each_value(tensor, [&](double value) {
    if (value <= kWeakestMask) {
      ceiling = std::max(ceiling, value);
    } else if (std::isfinite(value)) {
      largest_other = std::max(largest_other, std::abs(value));
    }
  });
  return -ceiling >= kLeastGap * largest_other ? ceiling : kNone;
}

}  // namespace tensorkiln
