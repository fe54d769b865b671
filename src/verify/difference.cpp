#include "verify/difference.h"

#include <array>
#include <cmath>
#include <limits>

#include "ir/elements.h"
#include "ir/magnitudes.h"

namespace tensorkiln::verification {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class Carrier, class Visit>
void for_each_pair(const Tensor& a, const Tensor& b, Visit visit) {
  for_each_run({a, b}, [&](std::span<const Run> runs, std::int64_t count) {
    std::array<Carrier, kRunLength> left{};
    std::array<Carrier, kRunLength> right{};
    load(runs[0], count, left.data());
    load(runs[1], count, right.data());
    for (std::int64_t i = 0; i < count; ++i) visit(left[i], right[i]);
  });
}

double share_that_differs(const Tensor& actual, const Tensor& expected) {
  double count = 0;
  for_each_pair<std::int64_t>(actual, expected,
                              [&](std::int64_t a, std::int64_t b) { count += a != b ? 1 : 0; });
  return count / static_cast<double>(actual.elements());
}

/// The L2 and the maximum norm. The squares of float64 values need the wider type.
struct Norms {
  long double squares = 0;
  double largest = 0;

  void add(double value) {
    squares += static_cast<long double>(value) * value;
    largest = std::max(largest, std::abs(value));
  }
};

/// Finite values count only where `expected` is above `floor`.
double error_above(const Tensor& actual, const Tensor& expected, double floor) {
  const bool may_overflow = expected.dtype == DType::float16;
  bool is_misplaced = false;
  Norms difference;
  Norms scale;
  for_each_pair<double>(actual, expected, [&](double ours, double theirs) {
    if (!std::isfinite(ours) || !std::isfinite(theirs)) {
      const bool is_same = ours == theirs || (std::isnan(ours) && std::isnan(theirs));
      is_misplaced |= !is_same && (!may_overflow || !std::isfinite(ours));
    } else if (theirs > floor) {
      difference.add(ours - theirs);
      scale.add(theirs);
    }
  });
  if (is_misplaced) return kInfinity;
  if (scale.largest == 0) return difference.largest;
  return std::max(static_cast<double>(std::sqrt(difference.squares / scale.squares)),
                  difference.largest / scale.largest);
}

}  // namespace

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (actual.sizes != expected.sizes) return kInfinity;
  if (actual.elements() == 0) return 0;
  if (!is_float(actual.dtype) && !is_float(expected.dtype)) {
    return share_that_differs(actual, expected);
  }
  const double of_all = error_above(actual, expected, -kInfinity);
  const double mask = mask_ceiling(expected);
  return mask == -kInfinity ? of_all : std::max(of_all, error_above(actual, expected, mask));
}

bool loses_finiteness(const Tensor& actual, const Tensor& expected) {
  if (actual.sizes != expected.sizes || !is_float(actual.dtype)) return false;
  bool loses = false;
  for_each_pair<double>(actual, expected, [&](double ours, double theirs) {
    loses |= !std::isfinite(ours) && std::isfinite(theirs);
  });
  return loses;
}

bool has_nan(const Tensor& tensor) {
  bool found = false;
  for_each_pair<double>(tensor, tensor, [&](double value, double) { found |= std::isnan(value); });
  return found;
}

}  // namespace tensorkiln::verification
