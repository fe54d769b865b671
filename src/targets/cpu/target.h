#pragma once

#include "runtime/target.h"

namespace tensorkiln::cpu {

/// It runs any plan, also one made for another target.
const Target& target();

/// The target as it is in a build with no oneDNN, so that every build can test those kernels.
const Target& target_without_onednn();

}  // namespace tensorkiln::cpu
