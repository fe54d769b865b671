#include "support/disk_cache.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <fstream>
#include <map>
#include <mutex>
#include <vector>

#include "support/file.h"
#include "support/hash.h"
#include "support/log.h"

namespace tensorkiln {
namespace {

namespace fs = std::filesystem;

/// Of one section.
std::uintmax_t cache_limit() {
  constexpr const char* kVariable = "TENSORKILN_CACHE_MB";
  const std::string text = environment_variable(kVariable);
  std::uint32_t megabytes = 512;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), megabytes);
  TK_REQUIRE(InputError, text.empty() || (error == std::errc() && end == text.data() + text.size()),
             "{} must be a whole number of megabytes; got '{}'", kVariable, text);
  return std::uintmax_t{megabytes} << 20;
}

/// A file takes whole blocks.
std::uintmax_t room_for(std::uintmax_t bytes) { return (bytes / 4096 + 1) * 4096; }

/// The folder is the user's choice, and may hold files of theirs.
bool is_cache_file(const std::string& name) {
  return (name.starts_with(".tensorkiln-") && name.ends_with(".part")) ||
         (name.size() == digest("").size() &&
          name.find_first_not_of("0123456789abcdef") == std::string::npos);
}

/// Removes the entries that were used longest ago, until the rest take at most `room`.
void trim_cache(const fs::path& folder, std::uintmax_t room) {
  struct Entry {
    fs::file_time_type used;
    std::uintmax_t room;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator each(folder, error); each != fs::directory_iterator();
       each.increment(error)) {
    if (!is_cache_file(each->path().filename())) continue;
    const std::uintmax_t bytes = each->file_size(error);
    if (!error) entries.push_back({each->last_write_time(error), room_for(bytes), each->path()});
  }
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.used > b.used; });
  std::uintmax_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.room;
    if (total > room) fs::remove(entry.path, error);
  }
}

/// Listing the folder is slow, so each listing leaves this process a sixteenth of it to fill.
void make_room(const fs::path& folder, std::uintmax_t room, std::uintmax_t limit) {
  static std::mutex mutex;
  static std::map<fs::path, std::uintmax_t> room_left;
  const std::lock_guard lock(mutex);
  std::uintmax_t& left = room_left[folder];
  if (left < room) {
    left = std::max(limit / 16, room);
    trim_cache(folder, limit - left);
  }
  left -= room;
}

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
  const fs::path path = folder_ / digest(key);
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  const std::size_t seal_size = seal({}, {}).size();
  if (error || size < seal_size || size > cache_limit()) return std::nullopt;
  // Read and not mapped, since a mapping faults if somebody cuts the file short.
  std::string stored_seal(seal_size, '\0');
  std::string value(size - seal_size, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(stored_seal.data(), std::ssize(stored_seal)).read(value.data(), std::ssize(value));
  if (!file || stored_seal != seal(key, value)) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return value;
}

void DiskCache::put(std::string_view key, std::string_view value) const {
  const std::string opening = seal(key, value);
  const std::uintmax_t room = room_for(opening.size() + value.size());
  const std::uintmax_t limit = cache_limit();
  if (folder_.empty() || room > limit) return;
  make_room(folder_, room, limit);
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  try {
    write_atomically(folder_ / digest(key), {opening, value}, Durability::cached);
  } catch (const Error&) {
    // The folder is read-only or full. The next build does the work again.
  }
}

}  // namespace tensorkiln
