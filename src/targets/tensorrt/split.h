#pragma once

#include <vector>

#include "targets/tensorrt/refusals.h"

namespace tensorkiln::tensorrt {

/// A model with its partitions cut out.
struct Split {
  /// Each is a `foreign` barrier here, whose program is its number.
  Graph rest;
  std::vector<Part> parts;
  std::vector<Nodes> nodes;  ///< By part.
  /// Those that TensorRT takes, but in too small a partition.
  Nodes stragglers;
};

/// The results of these nodes that another unit reads, after those that are the model's outputs.
Values handed_on(const Graph& model, const Nodes& units, const Nodes& nodes);

/// As few partitions as can be, of at least `min_calls` of the user's calls each. Calls that the
/// passes removed or folded count too.
Split split(const Graph& model, const Refusals& refusals, const Release& release,
            std::int64_t min_calls);

}  // namespace tensorkiln::tensorrt
