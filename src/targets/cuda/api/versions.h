#pragma once

// Each of these throws a DeviceError of one line, which says what to install.

namespace tensorkiln::cuda {

/// The driver must have every call that we make.
void require_driver();

/// NVRTC must know the GPU, and the driver must be able to load what it compiles.
void require_compiler(int capability);

}  // namespace tensorkiln::cuda
