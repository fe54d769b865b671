#include "arrays/zip_archive.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <memory>
#include <utility>

#include "support/check.h"
#include "support/file.h"

namespace tensorkiln {
namespace {

constexpr std::size_t kChunkBytes = 1 << 16;

/// Walks the members of an archive.
class ZipReader {
 public:
  explicit ZipReader(const std::filesystem::path& path)
      : archive_(unzOpen64(path.c_str()), unzClose), unclaimed_(MappedFile(path).bytes().size()) {
    TK_REQUIRE(FormatError, archive_ && unzGetGlobalInfo64(archive_.get(), &whole_) == UNZ_OK,
               "it is a truncated, damaged or empty archive");
  }

  /// Goes to the first member, and then to each later one. Gives false after the last.
  bool next() {
    if (visited_ == whole_.number_entry) return false;
    unz_file_info64 info{};
    name_.resize(kChunkBytes);
    TK_REQUIRE(FormatError,
               (visited_++ == 0 ? unzGoToFirstFile : unzGoToNextFile)(archive_.get()) == UNZ_OK &&
                   unzGetCurrentFileInfo64(archive_.get(), &info, name_.data(), name_.size(),
                                           nullptr, 0, nullptr, 0) == UNZ_OK,
               "its list of members is damaged");
    name_.resize(info.size_filename);
    // Members that share their bytes would let a small archive unpack to any size.
    constexpr ZPOS64_T kBestDeflation = 1032;
    require(info.compressed_size <= unclaimed_ &&
            info.uncompressed_size / kBestDeflation <= info.compressed_size);
    unclaimed_ -= info.compressed_size;
    bytes_left_ = info.uncompressed_size;
    is_open_ = false;
    return true;
  }

  const std::string& name() const { return name_; }
  ZPOS64_T bytes_left() const { return bytes_left_; }

  /// The member's next bytes.
  std::string take(std::size_t count) {
    std::string bytes;
    if (bytes_left_ == 0) return bytes;
    require(std::exchange(is_open_, true) || unzOpenCurrentFile(archive_.get()) == UNZ_OK);
    // In chunks, as the size that a damaged archive states may be anything.
    while (bytes.size() < count && bytes_left_ > 0) {
      const auto chunk =
          static_cast<int>(std::min<ZPOS64_T>({kChunkBytes, count - bytes.size(), bytes_left_}));
      bytes.resize(bytes.size() + chunk);
      require(unzReadCurrentFile(archive_.get(), &*(bytes.end() - chunk), chunk) == chunk);
      bytes_left_ -= chunk;
    }
    // Closing compares the checksum.
    require(bytes_left_ > 0 || unzCloseCurrentFile(archive_.get()) == UNZ_OK);
    return bytes;
  }

 private:
  void require(bool condition) const {
    TK_REQUIRE(FormatError, condition,
               "its member '{}' is damaged, or compressed in a way that NumPy does not use", name_);
  }

  std::unique_ptr<void, int (*)(void*)> archive_;
  ZPOS64_T unclaimed_;
  unz_global_info64 whole_{};
  ZPOS64_T visited_ = 0;
  std::string name_;
  ZPOS64_T bytes_left_ = 0;
  bool is_open_ = false;
};

/// Lets minizip write to a string, which can then replace a file atomically.
struct MemoryFile {
  std::string bytes;
  std::size_t position = 0;

  static MemoryFile& of(voidpf stream) { return *static_cast<MemoryFile*>(stream); }

  zlib_filefunc64_def functions() {
    zlib_filefunc64_def table{};
    table.opaque = this;
    table.zopen64_file = [](voidpf self, const void*, int) { return self; };
    table.zclose_file = table.zerror_file = [](voidpf, voidpf) { return 0; };
    table.ztell64_file = [](voidpf, voidpf stream) -> ZPOS64_T { return of(stream).position; };
    table.zseek64_file = [](voidpf, voidpf stream, ZPOS64_T offset, int origin) -> long {
      MemoryFile& file = of(stream);
      if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += file.position;
      if (origin == ZLIB_FILEFUNC_SEEK_END) offset += file.bytes.size();
      file.position = offset;
      return 0;
    };
    table.zwrite_file = [](voidpf, voidpf stream, const void* data, uLong count) {
      MemoryFile& file = of(stream);
      file.bytes.replace(file.position, count, static_cast<const char*>(data), count);
      file.position += count;
      return count;
    };
    return table;
  }
};

void check_writing(bool ok) { TK_REQUIRE(Error, ok, "cannot make a zip archive"); }

void write_member(zipFile archive, const ZipMember& member) {
  TK_REQUIRE(InputError, member.name.find('\0') == std::string::npos && member.name.size() < 0xffff,
             "a zip archive cannot hold the name {:?}, which has a NUL or 65,535 bytes",
             member.name.substr(0, 80));
  constexpr int kStored = 0;
  const bool needs_zip64 = member.bytes.size() >= 0xffffffff;
  zip_fileinfo info{};
  info.tmz_date.tm_mday = 1;
  // Bit 11 of the flags says that the name is UTF-8.
  check_writing(zipOpenNewFileInZip4_64(archive, member.name.c_str(), &info, nullptr, 0, nullptr, 0,
                                        nullptr, kStored, 0, 0, 0, 0, 0, nullptr, 0, 0, 1 << 11,
                                        needs_zip64 ? 1 : 0) == ZIP_OK);
  for (std::size_t at = 0; at < member.bytes.size(); at += kChunkBytes) {
    const auto count = static_cast<unsigned>(std::min(kChunkBytes, member.bytes.size() - at));
    check_writing(zipWriteInFileInZip(archive, member.bytes.data() + at, count) == ZIP_OK);
  }
  check_writing(zipCloseFileInZip(archive) == ZIP_OK);
}

}  // namespace

void visit_zip(const std::filesystem::path& path,
               const std::function<void(const PackedMember&)>& visit) {
  for (ZipReader reader(path); reader.next();) {
    visit({reader.name(), reader.bytes_left(),
           [&](std::size_t count) { return reader.take(count); }});
  }
}

ByteStream open_zip_member(const std::filesystem::path& path, std::size_t index) {
  const auto reader = std::make_shared<ZipReader>(path);
  for (std::size_t i = 0; i <= index; ++i) {
    TK_REQUIRE(FormatError, reader->next(), "it has no member {}", index);
  }
  return [reader](std::size_t count) { return reader->take(count); };
}

std::string to_zip(const std::vector<ZipMember>& members) {
  MemoryFile file;
  zlib_filefunc64_def functions = file.functions();
  std::unique_ptr<void, int (*)(void*)> archive(
      zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions),
      [](void* handle) { return zipClose(handle, nullptr); });
  check_writing(archive != nullptr);
  for (const ZipMember& member : members) write_member(archive.get(), member);
  check_writing(zipClose(archive.release(), nullptr) == ZIP_OK);
  return std::move(file.bytes);
}

}  // namespace tensorkiln
