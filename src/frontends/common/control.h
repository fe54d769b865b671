#pragma once

// Branches and loops. A block is built in the graph at hand, where it may read any earlier value,
// and is then moved into a body. Of the values that it makes, only constants remain usable.

#include "frontends/common/decompositions.h"

namespace tensorkiln::frontends {

using Block = std::function<Values(const Values& parameters)>;

/// For the lists that blocks take and give.
template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// `condition` has one element. The blocks take no parameters. Their results agree in type and
/// rank; a size in which they differ becomes a new one.
Values branch(Builder& b, Value condition, const Block& then, const Block& otherwise);

/// Runs `step` for each of `trips` places. It takes the carried values and a slice along axis 0 of
/// each of `sliced`, and gives the next carried values, then values to stack along a new axis 0.
/// A short loop is written out.
Values scan(Builder& b, const Dim& trips, const Values& carried, const Values& sliced,
            const Block& step, bool reverse = false);

/// The most trips of a `repeat_while` that stacks values.
constexpr std::int64_t kMostStackedTrips = 1 << 20;

/// The same while the first carried value, a boolean of rank 0, holds. `varying` has the types of
/// the carried values if their sizes change from trip to trip, with `Builder::unknown_size` for
/// those.
Values repeat_while(Builder& b, const Values& carried, const Block& step, Types varying = {},
                    std::int64_t most_stacked_trips = kMostStackedTrips);

/// Makes the host read an integer with one element as `size`; see ops::Measure.
void measure(Builder& b, Value integer, const Dim& size);

}  // namespace tensorkiln::frontends
