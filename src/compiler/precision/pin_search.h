#pragma once

#include <functional>

#include "support/algorithms.h"

namespace tensorkiln {

/// Some of the numbers below `count` that suffice, and of which none can be left out, provided that
/// more never do worse. All of them must suffice, and none must not. Finding k takes about
/// 2k log2(count / k) trials.
Ints find_sufficient_few(std::int64_t count, const std::function<bool(const Ints&)>& suffices);

}  // namespace tensorkiln
