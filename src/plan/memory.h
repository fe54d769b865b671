#pragma once

#include "plan/plan.h"

namespace tensorkiln {

/// Every scratch buffer starts at a multiple of this.
constexpr std::int64_t kBufferAlignment = 256;

/// The scratch buffers laid out in one arena, where those that are never alive together overlap.
struct Placement {
  Ints offsets;  ///< In bytes, by buffer. Only those of scratch buffers mean anything.
  std::int64_t bytes = 0;
  /// The most bytes alive at any one step, which no placement can go below.
  std::int64_t peak_alive = 0;
};

/// When a scratch buffer holds something.
struct Lifetime {
  int buffer = 0;
  std::int64_t bytes = 0;
  int first = -1;  ///< Steps, inclusive.
  int last = -1;
};

/// The scratch buffers in the order of their first use.
std::vector<Lifetime> find_lifetimes(const Plan& plan, const Bindings& bindings);

Placement place_buffers(const Plan& plan, const Bindings& bindings);

}  // namespace tensorkiln
