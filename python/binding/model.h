#pragma once

#include "runtime/compiled_model.h"

namespace tensorkiln::python {

/// Python's share in a compiled model.
struct Model {
  std::shared_ptr<const CompiledModel> compiled;
  std::vector<std::string> pinned = {};  ///< What a tolerance pinned to FP32 when it was compiled.
};

}  // namespace tensorkiln::python
