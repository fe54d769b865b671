#pragma once

#include "targets/cuda/codegen/writer.h"

namespace tensorkiln::cuda {

/// A generated kernel and what it is launched with.
struct Launch {
  std::string source;
  std::vector<Argument> pointers;
  std::vector<KernelWriter::Number> numbers;
  MapEncoder map;  ///< Empty for most kernels.
  bool wide_numbers;
  Grid grid;
};

std::unique_ptr<Kernel> make_generated_kernel(const Launch& launch, Resources& resources);

}  // namespace tensorkiln::cuda
