#include "compiler/plugins/loader.h"

#include <dlfcn.h>

#include <filesystem>
#include <mutex>

#include "compiler/plugins/host.h"

namespace tensorkiln {
namespace {

using Library = std::shared_ptr<void>;

Library open_library(const std::string& path) {
  std::error_code error;
  const std::filesystem::path whole = std::filesystem::canonical(path, error);
  TK_REQUIRE(InputError, !error, "cannot open the plugin '{}': {}", path, error.message());
  void* handle = dlopen(whole.c_str(), RTLD_NOW | RTLD_LOCAL);
  TK_REQUIRE(FormatError, handle != nullptr, "cannot load the plugin '{}': {}", path,
             dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread.
  return {handle, dlclose};
}

template <class Function>
Function* find_entry(const Library& library, const char* name, const std::string& path) {
  void* entry = dlsym(library.get(), name);
  TK_REQUIRE(FormatError, entry != nullptr,
             "'{}' is not a TensorKiln plugin: it has no {}, which KILN_PLUGIN defines", path,
             name);
  return reinterpret_cast<Function*>(entry);
}

}  // namespace

void load_plugins(const std::vector<std::string>& paths) {
  // With why each failed to register, or "". Never closed, because the registries point into them.
  static auto& loaded = *new std::map<Library, std::string>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  for (const std::string& path : paths) {
    const Library library = open_library(path);
    if (!loaded.contains(library)) {
      const std::uint32_t version =
          find_entry<std::uint32_t()>(library, "tensorkiln_plugin_version", path)();
      TK_REQUIRE(FormatError, version >= 1 && version <= KILN_PLUGIN_VERSION,
                 "the plugin '{}' needs version {} of the plugin interface, and TensorKiln {} has "
                 "version {}; upgrade TensorKiln, or rebuild the plugin with its headers",
                 path, version, TENSORKILN_VERSION, KILN_PLUGIN_VERSION);
      const auto start =
          find_entry<kiln_status(const kiln_host*)>(library, "tensorkiln_plugin_register", path);
      loaded[library] = plugins::call_out([&] { return start(&plugins::host()); }).second;
    }
    TK_REQUIRE(Error, loaded[library].empty(), "the plugin '{}' failed to start: {}", path,
               loaded[library]);
  }
}

}  // namespace tensorkiln
