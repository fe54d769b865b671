#include "arrays/zip_archive.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <memory>

#include "support/check.h"

namespace tensorkiln {
namespace {

constexpr std::size_t kChunkBytes = 1 << 16;

ZipMember read_current_member(unzFile archive) {
  unz_file_info64 info{};
  std::string chunk(kChunkBytes, '\0');
  TK_REQUIRE(FormatError,
             unzGetCurrentFileInfo64(archive, &info, chunk.data(), chunk.size(), nullptr, 0,
                                     nullptr, 0) == UNZ_OK,
             "its list of members is damaged");
  ZipMember member{chunk.substr(0, info.size_filename), {}};
  int count = unzOpenCurrentFile(archive) == UNZ_OK ? 1 : -1;
  while (count > 0) {
    count = unzReadCurrentFile(archive, chunk.data(), kChunkBytes);
    member.bytes.append(chunk, 0, std::max(count, 0));
  }
  // Closing compares the checksum.
  TK_REQUIRE(FormatError,
             count == 0 && unzCloseCurrentFile(archive) == UNZ_OK &&
                 member.bytes.size() == info.uncompressed_size,
             "its member '{}' is damaged, or compressed in a way that NumPy does not use",
             member.name);
  return member;
}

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

std::vector<ZipMember> read_zip(const std::filesystem::path& path) {
  const std::unique_ptr<void, int (*)(void*)> archive(unzOpen64(path.c_str()), unzClose);
  unz_global_info64 info{};
  TK_REQUIRE(FormatError, archive && unzGetGlobalInfo64(archive.get(), &info) == UNZ_OK,
             "it is a truncated, damaged or empty archive");
  std::vector<ZipMember> members;
  for (ZPOS64_T i = 0; i < info.number_entry; ++i) {
    TK_REQUIRE(FormatError, (i == 0 ? unzGoToFirstFile : unzGoToNextFile)(archive.get()) == UNZ_OK,
               "its list of members is damaged");
    members.push_back(read_current_member(archive.get()));
  }
  return members;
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
