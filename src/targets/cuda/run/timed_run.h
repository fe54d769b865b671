#pragma once

#include "targets/cuda/run/program.h"

namespace tensorkiln::cuda {

/// Runs the program on `stream`, waits, and gives the seconds that each step took. The frame's own
/// stream is only captured from.
std::vector<double> timed_run(const CudaProgram& program, Frame& frame, CUstream stream);

}  // namespace tensorkiln::cuda
