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

  const std::filesystem::path draft =
      target.parent_path() / fmt::format(".tensorkiln-{:08x}.part", std::random_device()());
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  TK_REQUIRE(Error, file.get() >= 0, "cannot write {}: {}", path.string(), last_error());
  if (exists) ::fchmod(file.get(), old.st_mode & 0777);

  bool ok = true;
  for (const std::string_view part : parts) ok = ok && write_all(file.get(), part);
  ok = ok && (durability == Durability::cached || ::fsync(file.get()) == 0);
  if (ok && ::rename(draft.c_str(), target.c_str()) == 0) return;
  const std::string cause = last_error();
  ::unlink(draft.c_str());
  fail<Error>("cannot write {}: {}", path.string(), cause);
}

}  // namespace tensorkiln
