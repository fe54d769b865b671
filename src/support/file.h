#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace tensorkiln {

/// A file mapped read-only. Throws InputError if it cannot be opened.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

  /// Gives the pages back to the system. They are read again if they are touched.
  void release_pages() const;

 private:
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

enum class Durability : std::uint8_t { cached, on_disk };

/// Writes the parts, one after another, beside `path` and renames the result into place, so that
/// a reader sees the old file or the new one and never a mixture. Throws Error on failure.
void write_atomically(const std::filesystem::path& path, const std::vector<std::string_view>& parts,
                      Durability durability = Durability::on_disk);

}  // namespace tensorkiln
