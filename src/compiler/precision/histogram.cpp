#include "compiler/precision/histogram.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace tensorkiln {
namespace {

constexpr int kLevels = 128;

}  // namespace

bool Histogram::add(std::span<const float> numbers) {
  float largest = largest_;
  for (const float number : numbers) {
    if (!std::isfinite(number)) return false;
    largest = std::max(largest, std::abs(number));
  }
  for (largest_ = largest; largest >= range_; range_ *= 2) {
    for (std::size_t bin = 0; bin < kBins; ++bin) {
      counts_[bin] = bin < kBins / 2 ? counts_[2 * bin] + counts_[2 * bin + 1] : 0;
    }
  }
  const double bins_per_unit = kBins / range_;
  for (const float number : numbers) {
    if (number != 0) ++counts_[static_cast<std::size_t>(std::abs(number) * bins_per_unit)];
  }
  return true;
}

double Histogram::limit(CalibrationMethod method) const {
  if (method == CalibrationMethod::minmax || largest_ == 0) return largest_;
  const int bins = method == CalibrationMethod::entropy ? entropy_bins() : percentile_bins();
  return std::min<double>(largest_, bins * range_ / kBins);
}

int Histogram::percentile_bins() const {
  constexpr double kClippedShare = 1e-5;
  double allowed = kClippedShare * std::accumulate(counts_.begin(), counts_.end(), 0.0);
  int bins = kBins;
  for (; counts_[bins - 1] <= allowed; --bins) allowed -= counts_[bins - 1];
  return bins;
}

int Histogram::entropy_bins() const {
  constexpr int kStep = 16;
  const int used = static_cast<int>(largest_ / range_ * kBins) + 1;
  int best = used;
  double least = std::numeric_limits<double>::infinity();
  for (int bins = used; bins >= 2 * kLevels; bins -= kStep) {
    const double loss = divergence(bins);
    if (loss >= least) continue;
    least = loss;
    best = bins;
  }
  return best;
}

double Histogram::divergence(int bins) const {
  const double kept = std::accumulate(counts_.begin(), counts_.begin() + bins, 0.0);
  const double clipped = std::accumulate(counts_.begin() + bins, counts_.end(), 0.0);
  double loss = 0;
  for (int level = 0; level < kLevels; ++level) {
    const auto first = counts_.begin() + level * bins / kLevels;
    const auto last = counts_.begin() + (level + 1) * bins / kLevels;
    const auto seen = [&](auto bin) {
      return *bin + (bin + 1 == counts_.begin() + bins ? clipped : 0);
    };
    double filled = 0;
    for (auto bin = first; bin != last; ++bin) filled += seen(bin) > 0 ? 1 : 0;
    // A level spreads what it holds evenly over the bins that had anything.
    const double merged = std::accumulate(first, last, 0.0);
    for (auto bin = first; bin != last; ++bin) {
      if (seen(bin) == 0) continue;
      if (merged == 0) return std::numeric_limits<double>::infinity();
      const double share = seen(bin) / (kept + clipped);
      loss += share * std::log(share / (merged / filled / kept));
    }
  }
  return loss;
}

}  // namespace tensorkiln
