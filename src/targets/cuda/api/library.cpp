#include "targets/cuda/api/library.h"

#include <dlfcn.h>

#include <array>
#include <mutex>

#include "targets/cuda/target.h"

namespace tensorkiln::cuda {
namespace {

struct Description {
  std::vector<std::string> files;  ///< Best first.
  const char* remedy;
};

Description describe(Library library) {
  switch (library) {
    case Library::driver: return {{"libcuda.so.1"}, "install NVIDIA's driver"};
    case Library::nvrtc:
      return {{"libnvrtc.so.13", "libnvrtc.so.12"}, "pip install nvidia-cuda-nvrtc"};
    case Library::cudnn: return {{"libcudnn.so.9"}, "pip install nvidia-cudnn-cu13"};
    default: return {{"libcublasLt.so.13", "libcublasLt.so.12"}, "pip install nvidia-cublas"};
  }
}

struct Loader {
  std::mutex mutex;
  std::vector<std::string> folders;
  std::array<void*, 4> libraries{};  ///< Never closed: they leave threads and exit handlers behind.

  /// A copy that is already loaded comes first, since two versions in one process do not mix.
  /// `failure` gets the reason why a file that exists did not load.
  void* open(const std::vector<std::string>& files, std::string& failure) const {
    const auto load = [&](const std::string& path) {
      void* handle = dlopen(path.c_str(), RTLD_NOW);
      const std::string reason = handle == nullptr ? dlerror() : "";
      const bool is_absent = reason.starts_with(path + ": cannot open shared object file");
      if (!is_absent && failure.empty()) failure = reason;
      return handle;
    };
    for (const std::string& file : files) {
      if (void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD)) return handle;
    }
    for (const std::string& file : files) {
      for (const std::string& folder : folders) {
        if (void* handle = load(fmt::format("{}/{}", folder, file))) return handle;
      }
      if (void* handle = load(file)) return handle;
    }
    return nullptr;
  }
};

Loader& loader() {
  static Loader instance;
  return instance;
}

}  // namespace

void add_library_folders(const std::vector<std::string>& folders) {
  const std::lock_guard lock(loader().mutex);
  loader().folders.insert(loader().folders.end(), folders.begin(), folders.end());
}

void* find_function(Library library, const char* name) {
  const Description description = describe(library);
  const std::lock_guard lock(loader().mutex);
  void*& handle = loader().libraries[static_cast<std::size_t>(library)];
  std::string failure;
  if (handle == nullptr) handle = loader().open(description.files, failure);
  TK_REQUIRE(DeviceError, handle != nullptr, "{} {}; {}", description.files[0],
             failure.empty() ? "was not found" : fmt::format("does not load ({})", failure),
             description.remedy);
  void* function = dlsym(handle, name);
  TK_REQUIRE(DeviceError, function != nullptr, "{} is too old to have {}; {}", description.files[0],
             name, description.remedy);
  return function;
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  TK_FUNCTION(driver, cuGetErrorString)(result, &text);
  fail<DeviceError>("{} failed: {}", call, text != nullptr ? text : "unknown error");
}

}  // namespace tensorkiln::cuda
