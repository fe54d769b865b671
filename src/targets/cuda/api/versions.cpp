#include "targets/cuda/api/versions.h"

#include <nvrtc.h>

#include <vector>

#include "support/algorithms.h"
#include "support/check.h"
#include "targets/cuda/api/library.h"

namespace tensorkiln::cuda {
namespace {

/// 12040 for CUDA 12.4.
int driver_cuda_version() {
  int version = 0;
  TK_DRIVER(cuDriverGetVersion, &version);
  return version;
}

std::vector<int> compiler_capabilities() {
  int count = 0;
  TK_FUNCTION(nvrtc, nvrtcGetNumSupportedArchs)(&count);
  std::vector<int> capabilities(count);
  if (count > 0) TK_FUNCTION(nvrtc, nvrtcGetSupportedArchs)(capabilities.data());
  return capabilities;
}

}  // namespace

void require_driver() {
  constexpr int kOldest = 12040;  // For cuModuleEnumerateFunctions and cuFuncLoad.
  const int version = driver_cuda_version();
  TK_REQUIRE(
      DeviceError, version >= kOldest,
      "NVIDIA's driver is for CUDA {}.{}, and 12.4 is the least; install driver 550 or later",
      version / 1000, version % 1000 / 10);
}

void require_compiler(int capability) {
  int major = 0;
  int minor = 0;
  TK_FUNCTION(nvrtc, nvrtcVersion)(&major, &minor);
  const int driver_major = driver_cuda_version() / 1000;
  TK_REQUIRE(DeviceError, major <= driver_major,
             "NVRTC {}.{} makes code that a driver for CUDA {} cannot load; install driver 580 or "
             "later, or replace nvidia-cuda-nvrtc with nvidia-cuda-nvrtc-cu12",
             major, minor, driver_major);
  TK_REQUIRE(DeviceError, contains(compiler_capabilities(), capability),
             "NVRTC {}.{} is too old for compute capability {}.{}; pip install --upgrade {}", major,
             minor, capability / 10, capability % 10,
             major == 12 ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc");
}

}  // namespace tensorkiln::cuda
