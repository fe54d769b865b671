#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tensorkiln::verification {

struct EvaluationOptions {
  /// "top1" or "top5": the one that is judged. Empty if the caller brings a metric of its own.
  std::string metric = "top1";
  /// The output that holds the scores; by default the first.
  std::string output = {};
  /// How much worse the engine's metric may be. With no labels, how far the agreement may be
  /// from 1.
  double max_drop = 0.01;
  double min_agreement = 0;
  /// How many of the worst samples are kept.
  int worst = 10;
};

/// How a picture becomes an input: `(pixel * scale - mean) / std`, by channel.
struct ImageOptions {
  /// The shorter side, before the centre is cut out. By default the least that covers the input.
  std::optional<int> resize = {};
  /// By default 1/255 for an input of floats, and else 1.
  std::optional<double> scale = {};
  std::vector<double> mean = {};
  std::vector<double> std = {};
  bool bgr = false;
};

}  // namespace tensorkiln::verification
