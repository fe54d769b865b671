#pragma once

// An imported graph apart from its weights. Two files have one architecture if their outlines are
// equal, whatever they call their nodes and weights.

#include <vector>

#include "compiler/refit/architecture.h"

namespace tensorkiln::refit {

/// The inputs, then each node that is no constant, then the outputs. Literals count by value.
std::vector<Link> outline_of(const Graph& imported);

/// What an engine of that file must remember, encoded.
std::string describe_file(Kind kind, const Graph& imported, const frontends::ImportOptions& import);

}  // namespace tensorkiln::refit
