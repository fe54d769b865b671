#include "support/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>

#include "support/check.h"

namespace tensorkiln {
namespace {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  int get() const { return number_; }

 private:
  int number_;
};

std::string last_error() { return std::generic_category().message(errno); }

bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

/// A file that gets its name once it is whole, so that a kill leaves nothing behind. Where the
/// file system has no such files, it has the name from the start.
class Draft {
 public:
  explicit Draft(const std::filesystem::path& folder)
      : path_(folder / fmt::format(".tensorkiln-{:08x}.part", std::random_device()())),
        file_(open_in(folder)) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (is_named_) ::unlink(path_.c_str());
  }

  int get() const { return file_.get(); }

  bool rename_to(const std::filesystem::path& target) {
    const std::string link = fmt::format("{}/{}", kOpenFiles, get());
    is_named_ = is_named_ ||
                ::linkat(AT_FDCWD, link.c_str(), AT_FDCWD, path_.c_str(), AT_SYMLINK_FOLLOW) == 0;
    return is_named_ && ::rename(path_.c_str(), target.c_str()) == 0;
  }

 private:
  static constexpr const char* kOpenFiles = "/proc/self/fd";

  int open_in(const std::filesystem::path& folder) {
    int file = -1;
    if (::access(kOpenFiles, X_OK) == 0)
      file = ::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    if (file >= 0) return file;
    file = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    is_named_ = file >= 0;
    return file;
  }

  std::filesystem::path path_;
  bool is_named_ = false;
  Descriptor file_;
};

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  TK_REQUIRE(InputError, file.get() >= 0 && ::fstat(file.get(), &status) == 0, "cannot open {}: {}",
             path.string(), last_error());
  TK_REQUIRE(InputError, S_ISREG(status.st_mode), "cannot open {}: it is {}", path.string(),
             S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  if (status.st_size == 0) return;
  void* data = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  TK_REQUIRE(InputError, data != MAP_FAILED, "cannot map {}: {}", path.string(), last_error());
  data_ = data;
  size_ = status.st_size;
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

void MappedFile::release_pages() const {
  if (data_ != nullptr) ::madvise(data_, size_, MADV_DONTNEED);
}

void write_atomically(const std::filesystem::path& path, const std::vector<std::string_view>& parts,
                      Durability durability) {
  // Renaming over a link would replace the link, and over a device such as /dev/null, the device.
  std::error_code ignored;
  std::filesystem::path target = std::filesystem::canonical(path, ignored);
  if (target.empty()) target = path;
  struct stat old {};
  const bool exists = ::stat(target.c_str(), &old) == 0;
  TK_REQUIRE(Error, !exists || S_ISREG(old.st_mode), "cannot write {}: it is not a regular file",
             path.string());

  const std::filesystem::path folder = target.has_parent_path() ? target.parent_path() : ".";
  Draft draft(folder);
  bool ok = draft.get() >= 0;
  if (ok && exists) ::fchmod(draft.get(), old.st_mode & 0777);
  for (const std::string_view part : parts) ok = ok && write_all(draft.get(), part);
  ok = ok && (durability == Durability::cached || ::fsync(draft.get()) == 0);
  TK_REQUIRE(Error, ok && draft.rename_to(target), "cannot write {}: {}", path.string(),
             last_error());
  // The new name must outlast a loss of power too.
  if (durability == Durability::on_disk) {
    ::fsync(Descriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)).get());
  }
}

}  // namespace tensorkiln
