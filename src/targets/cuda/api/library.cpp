#include "targets/cuda/api/library.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <filesystem>
#include <mutex>

#include "support/algorithms.h"
#include "support/check.h"
#include "targets/cuda/target.h"

namespace tensorkiln::cuda {
namespace {

struct Description {
  std::vector<std::string> files;  ///< Best first.
  std::string remedy;
};

/// A driver cannot run the libraries of a later major release of CUDA than its own.
Description describe(Library library, bool for_cuda_12) {
  const auto by_release = [&](const std::string& file, const std::string& package) -> Description {
    if (for_cuda_12) return {{file + "12", file + "13"}, "pip install -U " + package + "-cu12"};
    return {{file + "13", file + "12"}, "pip install -U " + package};
  };
  switch (library) {
    case Library::driver: return {{"libcuda.so.1"}, "install NVIDIA's driver"};
    case Library::nvrtc: return by_release("libnvrtc.so.", "nvidia-cuda-nvrtc");
    case Library::cudnn:
      return {{"libcudnn.so.9"},
              fmt::format("pip install -U nvidia-cudnn-cu{}", for_cuda_12 ? 12 : 13)};
    default: return by_release("libcublasLt.so.", "nvidia-cublas");
  }
}

std::filesystem::path folder_of(void* library) {
  const link_map* entry = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&entry));
  return std::filesystem::path(entry->l_name).parent_path();
}

/// NVRTC opens them by name alone, which does not find a wheel's unless they are already loaded.
void load_builtins(void* nvrtc) {
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(folder_of(nvrtc), ignored)) {
    if (file.path().filename().string().starts_with("libnvrtc-builtins.so.")) {
      dlopen(file.path().c_str(), RTLD_NOW);
    }
  }
}

/// Libraries are never closed: they leave threads and exit handlers behind.
class Loader {
 public:
  void add_folders(const std::vector<std::string>& folders) {
    const std::lock_guard lock(mutex_);
    for (const std::string& folder : folders) {
      if (!contains(folders_, folder)) folders_.push_back(folder);
    }
  }

  void* find(Library library, const char* name) {
    const std::lock_guard lock(mutex_);
    const Description description = describe(library, driver_is_for_cuda_12());
    void*& handle = libraries_[static_cast<std::size_t>(library)];
    if (handle == nullptr) {
      void* opened = open(description);
      if (library == Library::nvrtc) load_builtins(opened);
      if (library == Library::cudnn) require_parts_of_cudnn(opened, description);
      handle = opened;
    }
    return function_of(handle, name, description);
  }

 private:
  static void* function_of(void* library, const char* name, const Description& description) {
    void* function = dlsym(library, name);
    TK_REQUIRE(DeviceError, function != nullptr, "{} is too old to have {}; {}",
               description.files[0], name, description.remedy);
    return function;
  }

  bool driver_is_for_cuda_12() const {
    void* driver = libraries_[static_cast<std::size_t>(Library::driver)];
    void* ask = driver != nullptr ? dlsym(driver, "cuDriverGetVersion") : nullptr;
    int version = 0;
    if (ask != nullptr) reinterpret_cast<decltype(&cuDriverGetVersion)>(ask)(&version);
    return version / 1000 == 12;
  }

  /// A copy that is already loaded comes first, since two versions in one process do not mix.
  void* open(const Description& description) const {
    for (const std::string& file : description.files) {
      if (void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD)) return handle;
    }
    std::string failure;
    for (const std::string& file : description.files) {
      auto paths =
          map(folders_, [&](const auto& each) { return fmt::format("{}/{}", each, file); });
      paths.push_back(file);
      for (const std::string& path : paths) {
        if (void* handle = dlopen(path.c_str(), RTLD_NOW)) return handle;
        const std::string reason = dlerror();
        const bool is_absent = reason.starts_with(path + ": cannot open shared object file");
        if (!is_absent && failure.empty()) failure = reason;
      }
    }
    fail<DeviceError>(
        "{} {}; {}", description.files[0],
        failure.empty() ? "was not found" : fmt::format("does not load ({})", failure),
        description.remedy);
  }

  /// cuDNN opens these as it runs, and ends the process if it cannot.
  void require_parts_of_cudnn(void* cudnn, const Description& description) const {
    const std::filesystem::path graph = folder_of(cudnn) / "libcudnn_graph.so.9";
    TK_REQUIRE(DeviceError, dlopen(graph.c_str(), RTLD_NOW) != nullptr,
               "cuDNN is incomplete ({}); {}", dlerror(), description.remedy);
    void* ask = function_of(cudnn, "cudnnGetCudartVersion", description);
    const std::size_t release = reinterpret_cast<std::size_t (*)()>(ask)() / 1000;
    const Description cublas = describe(Library::cublas_lt, release == 12);
    open({{cublas.files[0]}, cublas.remedy});
  }

  std::mutex mutex_;
  std::vector<std::string> folders_;
  std::array<void*, 4> libraries_{};
};

Loader& loader() {
  // Never destroyed, since an engine in a static variable looks functions up as it goes.
  static Loader& instance = *new Loader;
  return instance;
}

}  // namespace

void add_library_folders(const std::vector<std::string>& folders) { loader().add_folders(folders); }

void* find_function(Library library, const char* name) { return loader().find(library, name); }

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  TK_FUNCTION(driver, cuGetErrorString)(result, &text);
  fail<DeviceError>("{} failed: {}", call, text != nullptr ? text : "unknown error");
}

}  // namespace tensorkiln::cuda
