#pragma once

// The loops for the terms of a formula that float32 cannot hold: integers and float64.

#include <functional>

#include "plan/plan.h"

namespace tensorkiln::cpu {

/// The most elements that a loop takes at once.
constexpr std::int64_t kTileElements = 512;

/// The type in which a register holds such values exactly: float32, float64 or int64.
DType held_type(DType dtype);

/// Takes and gives registers. The arguments that a function lacks repeat its first.
using TermLoop = std::function<void(const std::array<const std::byte*, 3>& arguments,
                                    std::byte* out, std::int64_t count)>;

/// For a term of a function whose last operand has the type `operands`.
TermLoop wide_loop(const Term& term, DType operands);

}  // namespace tensorkiln::cpu
