#pragma once

#include "compiler/compiler.h"
#include "passes/passes.h"

namespace tensorkiln {

/// The type that the nodes of a graph carry for a precision.
DType precision_type(Precision precision);

/// The origins that a key of PrecisionOverrides covers.
Ints find_calls(const Graph& graph, std::string_view key);

/// The shortest key that covers the origin, and only its like in its own module.
std::string key_of(const Graph& graph, std::int64_t origin);

/// Throws InputError for an override that covers no call.
Pins resolve_overrides(const Graph& graph, const CompileOptions& options);

}  // namespace tensorkiln
