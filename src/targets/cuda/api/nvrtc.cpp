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

std::string target_option(int capability) {
  // Hopper's own instructions need the target with the suffix.
  return fmt::format("-arch=sm_{}{}", capability, capability == 90 ? "a" : "");
}

Compilation compile_program(const std::string& source, const char* file_name,
                            const std::vector<DeviceFile>& headers,
                            const std::vector<std::string>& expressions, int capability) {
  const auto names = map(headers, [](const DeviceFile& file) { return file.name; });
  const auto texts = map(headers, [](const DeviceFile& file) { return file.text; });
  nvrtcProgram program = nullptr;
  TK_NVRTC(nvrtcCreateProgram, &program, source.c_str(), file_name, static_cast<int>(names.size()),
           texts.data(), names.data());
  const Handle<nvrtcProgram> owner(program, [](nvrtcProgram owned) {
    TK_FUNCTION(nvrtc, nvrtcDestroyProgram)(&owned);
  });
  for (const std::string& each : expressions) {
    TK_NVRTC(nvrtcAddNameExpression, program, each.c_str());
  }

  const std::string target = target_option(capability);
  const std::array options{target.c_str(), "-std=c++20", "-default-device"};
  const nvrtcResult status = TK_FUNCTION(nvrtc, nvrtcCompileProgram)(
      program, static_cast<int>(options.size()), options.data());
  if (status == NVRTC_ERROR_COMPILATION) return {.errors = compilation_log(program)};
  TK_REQUIRE(DeviceError, status == NVRTC_SUCCESS, "NVRTC failed with {}: {}", target,
             compilation_log(program));

  std::size_t size = 0;
  TK_NVRTC(nvrtcGetCUBINSize, program, &size);
  Compilation result{.code = std::string(size, '\0')};
  TK_NVRTC(nvrtcGetCUBIN, program, result.code.data());
  for (const std::string& each : expressions) {
    const char* symbol = nullptr;
    TK_NVRTC(nvrtcGetLoweredName, program, each.c_str(), &symbol);
    result.symbols.emplace_back(symbol);
  }
  return result;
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
  const std::string key = toolchain_fingerprint() + target_option(capability) + source;
  if (auto code = cache.get(key)) return *code;
  const Compilation result = compile_program(source, "kernel.cu", kDeviceFiles, {}, capability);
  TK_REQUIRE(InternalError, result.errors.empty(), "a generated kernel does not compile:\n{}\n{}",
             result.errors, source);
  cache.put(key, result.code);
  return result.code;
}

Compilation compile_alone(const std::string& source, const std::vector<std::string>& names,
                          int capability) {
  return compile_program(source, "source.cu", {}, names, capability);
}

}  // namespace tensorkiln::cuda
