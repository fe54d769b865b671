#include "targets/cuda/api/nvrtc.h"

#include <nvrtc.h>

#include <array>

#include "support/algorithms.h"
#include "support/check.h"
#include "support/hash.h"
#include "targets/cuda/api/library.h"

#define TK_NVRTC(name, ...) check_nvrtc(TK_FUNCTION(nvrtc, name)(__VA_ARGS__), #name)

namespace tensorkiln::cuda {
namespace {

struct DeviceFile {
  const char* name;
  const char* text;
};

const std::vector<DeviceFile> kDeviceFiles{
#include "device_files.inc"
};

void check_nvrtc(nvrtcResult result, const char* call) {
  TK_REQUIRE(DeviceError, result == NVRTC_SUCCESS, "{} failed: {}", call,
             TK_FUNCTION(nvrtc, nvrtcGetErrorString)(result));
}

std::string compilation_log(nvrtcProgram program) {
  std::size_t size = 0;
  TK_NVRTC(nvrtcGetProgramLogSize, program, &size);
  std::string log(size, '\0');
  TK_NVRTC(nvrtcGetProgramLog, program, log.data());
  return log.substr(0, log.find('\0'));
}

}  // namespace

const std::string& toolchain_fingerprint() {
  static const std::string kFingerprint = [] {
    int major = 0;
    int minor = 0;
    TK_NVRTC(nvrtcVersion, &major, &minor);
    std::string text = fmt::format("{} nvrtc {}.{}", TENSORKILN_VERSION, major, minor);
    for (const DeviceFile& file : kDeviceFiles) text += file.text;
    return digest(text);
  }();
  return kFingerprint;
}

std::string compile_source(const std::string& source, int capability, const DiskCache& cache) {
  // Hopper's own instructions need the target with the suffix.
  const std::string target = fmt::format("-arch=sm_{}{}", capability, capability == 90 ? "a" : "");
  const std::string key = toolchain_fingerprint() + target + source;
  if (auto code = cache.get(key)) return *code;

  const auto names = map(kDeviceFiles, [](const DeviceFile& file) { return file.name; });
  const auto texts = map(kDeviceFiles, [](const DeviceFile& file) { return file.text; });
  nvrtcProgram program = nullptr;
  TK_NVRTC(nvrtcCreateProgram, &program, source.c_str(), "kernel.cu",
           static_cast<int>(names.size()), texts.data(), names.data());
  const Handle<nvrtcProgram> owner(program, [](nvrtcProgram owned) {
    TK_FUNCTION(nvrtc, nvrtcDestroyProgram)(&owned);
  });

  const std::array options{target.c_str(), "-std=c++20", "-default-device"};
  const nvrtcResult result = TK_FUNCTION(nvrtc, nvrtcCompileProgram)(
      program, static_cast<int>(options.size()), options.data());
  TK_REQUIRE(InternalError, result != NVRTC_ERROR_COMPILATION,
             "a generated kernel does not compile:\n{}\n{}", compilation_log(program), source);
  TK_REQUIRE(DeviceError, result == NVRTC_SUCCESS, "NVRTC failed with {}: {}", target,
             compilation_log(program));

  std::size_t size = 0;
  TK_NVRTC(nvrtcGetCUBINSize, program, &size);
  std::string code(size, '\0');
  TK_NVRTC(nvrtcGetCUBIN, program, code.data());
  cache.put(key, code);
  return code;
}

}  // namespace tensorkiln::cuda
