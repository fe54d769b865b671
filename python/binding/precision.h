#pragma once

#include "compiler/compiler.h"
#include "model.h"

namespace tensorkiln::python {

/// The options that refine a precision.
struct Refinements {
  PrecisionOptions options;
  std::map<std::string, Ints> override_origins;
};

/// `refinements` may be null.
Model compile_refined(Graph graph, CompileOptions options, const Refinements* refinements);

}  // namespace tensorkiln::python
