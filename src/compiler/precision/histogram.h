#pragma once

#include <span>
#include <vector>

#include "tensorkiln/precision.h"

namespace tensorkiln {

/// The magnitudes of a stream of numbers, in constant memory. Its range is a power of two that
/// doubles as needed, so the order of the numbers does not matter.
class Histogram {
 public:
  /// Gives false, and adds nothing, if a number is not finite.
  bool add(std::span<const float> numbers);

  /// The magnitude beyond which INT8 should clip.
  double limit(CalibrationMethod method) const;

 private:
  static constexpr int kBins = 4096;

  int percentile_bins() const;
  int entropy_bins() const;
  /// How much is lost by clipping after that many bins, and merging those into 128 levels.
  double divergence(int bins) const;

  /// Zeros are left out: they are exact at any scale, and a ReLU makes half of all numbers so.
  std::vector<double> counts_ = std::vector<double>(kBins);
  float largest_ = 0;
  double range_ = 0x1p-100;
};

}  // namespace tensorkiln
