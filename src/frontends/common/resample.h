#pragma once

#include "frontends/common/decompositions.h"

namespace tensorkiln::frontends {

enum class Interpolation : std::uint8_t {
  nearest,        ///< The element in which a result's cell starts.
  nearest_exact,  ///< The element that holds the cell's centre.
  linear,
  cubic,
};

struct ResampledAxis {
  Dim size;  ///< Of the result.
  /// Places the results wherever `factor_applies` is not 0. Elsewhere the ratio of the sizes does.
  double factor = 1;
  Dim factor_applies = 0;
};

struct Resampling {
  Interpolation interpolation = Interpolation::nearest;
  /// Whether the centres of the first and last elements coincide, rather than their outer edges.
  bool align_corners = false;
  /// Whether the filter widens when an axis shrinks.
  bool antialias = false;
  std::vector<ResampledAxis> axes = {};  ///< The last ones of the input.
};

Value resample(Builder& b, Value x, const Resampling& how);

/// The weight of an element at a distance that is not negative, in a linear or cubic filter.
Value filter_weight(Builder& b, const Resampling& how, Value distance);

}  // namespace tensorkiln::frontends
