#pragma once

#include <string>
#include <vector>

#include "support/disk_cache.h"

namespace tensorkiln::cuda {

/// Machine code for the source, which may include the files of the `device` folder. Needs no GPU.
std::string compile_source(const std::string& source, int capability, const DiskCache& cache);

struct Compilation {
  std::string code = {};
  std::vector<std::string> symbols = {};  ///< The mangled form of each name.
  std::string errors = {};                ///< Empty unless the source is at fault.
};

/// Compiles a source that includes nothing, and instantiates the kernels that `names` denote.
Compilation compile_alone(const std::string& source, const std::vector<std::string>& names,
                          int capability);

/// Identifies the compiler and those files.
const std::string& toolchain_fingerprint();

}  // namespace tensorkiln::cuda
