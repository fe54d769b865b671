#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tensorkiln {

/// Results kept between processes, a file each. An entry that is damaged or cannot be written is a
/// miss: the cache can cost time, never a wrong result.
class DiskCache {
 public:
  /// An empty `folder` means the default place; see Options::cache_dir.
  DiskCache(const std::string& folder, std::string_view section);

  /// The key must spell out everything that the value depends on.
  std::optional<std::string> get(std::string_view key) const;
  void put(std::string_view key, std::string_view value) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace tensorkiln
