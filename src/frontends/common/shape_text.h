#pragma once

// Ranges of sizes, as the user states them.

#include <optional>
#include <string>
#include <string_view>

#include "support/algorithms.h"

namespace tensorkiln::frontends {

/// A size that may be `min`, `min + step`, ... up to `max`. Axes with one name are equal.
struct StatedAxis {
  std::int64_t min = 0;
  std::int64_t max = 0;
  std::int64_t step = 1;
  std::optional<std::int64_t> opt = {};  ///< The size to tune for.
  std::string name = {};

  bool varies() const { return min < max; }
  bool allows(std::int64_t size) const {
    return size >= min && size <= max && (size - min) % step == 0;
  }
  bool has_sizes_of(const StatedAxis& other) const {
    return min == other.min && max == other.max && step == other.step;
  }
  std::string text() const;
};

using StatedShape = std::vector<StatedAxis>;

/// Reads axes apart by commas, each a size or `[name=]min..max[/step][@opt]`. An empty text has no
/// axes. Throws InputError.
StatedShape parse_shape(std::string_view text);

}  // namespace tensorkiln::frontends
