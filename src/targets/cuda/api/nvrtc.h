#pragma once

#include <string>

#include "support/disk_cache.h"

namespace tensorkiln::cuda {

/// Machine code for the source, which may include the files of the `device` folder. Needs no GPU.
std::string compile_source(const std::string& source, int capability, const DiskCache& cache);

/// Identifies the compiler and those files.
const std::string& toolchain_fingerprint();

}  // namespace tensorkiln::cuda
