#include "support/disk_cache.h"

#include "support/file.h"
#include "support/hash.h"
#include "support/log.h"

namespace tensorkiln {
namespace {

std::filesystem::path default_folder() {
  if (auto folder = environment_variable("TENSORKILN_CACHE_DIR"); !folder.empty()) return folder;
  if (auto folder = environment_variable("XDG_CACHE_HOME"); !folder.empty()) {
    return folder + "/tensorkiln";
  }
  if (auto home = environment_variable("HOME"); !home.empty()) return home + "/.cache/tensorkiln";
  return {};
}

/// Opens each entry. It covers the key too, so an entry under the wrong name is a miss.
std::string seal(std::string_view key, std::string_view value) {
  return digest(digest(key) + digest(value));
}

}  // namespace

DiskCache::DiskCache(const std::string& folder, std::string_view section)
    : folder_(folder.empty() ? default_folder() : std::filesystem::path(folder)) {
  if (!folder_.empty()) folder_ /= section;
}

std::optional<std::string> DiskCache::get(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  try {
    const MappedFile file(folder_ / digest(key));
    const std::size_t seal_size = seal({}, {}).size();
    if (file.bytes().size() < seal_size) return std::nullopt;
    const std::string_view value = file.bytes().substr(seal_size);
    if (!file.bytes().starts_with(seal(key, value))) return std::nullopt;
    return std::string(value);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void DiskCache::put(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  try {
    write_atomically(folder_ / digest(key), {seal(key, value), value}, Durability::cached);
  } catch (const Error&) {
    // The folder is read-only or full. The next build does the work again.
  }
}

}  // namespace tensorkiln
