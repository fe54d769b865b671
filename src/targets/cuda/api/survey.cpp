#include "targets/cuda/survey.h"

#include <cublasLt.h>
#include <cudnn.h>
#include <fmt/format.h>
#include <nvrtc.h>

#include <array>

#include "targets/cuda/api/gpu.h"
#include "targets/cuda/api/versions.h"

namespace tensorkiln::cuda {
namespace {

Finding look_for(const std::string& name, const std::function<std::string()>& read) {
  try {
    return {name, read()};
  } catch (const DeviceError& error) {
    return {name, error.what(), false};
  }
}

std::string driver_release() {
  require_driver();
  TK_DRIVER(cuInit, 0);
  int version = 0;
  TK_DRIVER(cuDriverGetVersion, &version);
  return fmt::format("for CUDA {}.{}", version / 1000, version % 1000 / 10);
}

std::string gpu_summary(int index) {
  const Machine machine = Gpu::require(index);
  CUdevice device = 0;
  TK_DRIVER(cuDeviceGet, &device, index);
  std::array<char, 256> name{};
  TK_DRIVER(cuDeviceGetName, name.data(), static_cast<int>(name.size()) - 1, device);
  std::size_t bytes = 0;
  TK_DRIVER(cuDeviceTotalMem, &bytes, device);
  return fmt::format("{}, compute capability {}.{}, {} MiB", name.data(), machine.capability / 10,
                     machine.capability % 10, bytes >> 20);
}

std::string nvrtc_release() {
  int major = 0;
  int minor = 0;
  TK_FUNCTION(nvrtc, nvrtcVersion)(&major, &minor);
  return fmt::format("{}.{}", major, minor);
}

/// 9.19.0 for 91900.
std::string dotted(std::size_t version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace

std::vector<Finding> survey() {
  std::vector<Finding> findings{look_for("driver", driver_release)};
  int count = 0;
  if (findings.front().found) TK_DRIVER(cuDeviceGetCount, &count);
  for (int index = 0; index < count; ++index) {
    findings.push_back(look_for(fmt::format("GPU {}", index), [=] { return gpu_summary(index); }));
  }
  findings.insert(
      findings.end(),
      {look_for("NVRTC", nvrtc_release),
       look_for("cuDNN", [] { return dotted(TK_FUNCTION(cudnn, cudnnGetVersion)()); }),
       look_for("cuBLASLt", [] { return dotted(TK_FUNCTION(cublas_lt, cublasLtGetVersion)()); })});
  return findings;
}

}  // namespace tensorkiln::cuda
