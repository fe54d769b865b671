#pragma once

#include "runtime/compiled_model.h"

namespace tensorkiln::python {

/// Python's share in a compiled model.
struct Model {
  std::shared_ptr<const CompiledModel> compiled;
};

}  // namespace tensorkiln::python
