// Stands in for zip_archive.cpp in a build without minizip.

#include "arrays/zip_archive.h"
#include "support/check.h"

namespace tensorkiln {

std::vector<ZipMember> read_zip(const std::filesystem::path& /*path*/) {
  fail<UnsupportedError>("it is a zip archive, and TensorKiln was built without minizip");
}

std::vector<std::string> list_zip(const std::filesystem::path& path) {
  read_zip(path);
  return {};
}

ByteStream open_zip_member(const std::filesystem::path& path, std::size_t /*index*/) {
  read_zip(path);
  return {};
}

std::string to_zip(const std::vector<ZipMember>& /*members*/) {
  fail<UnsupportedError>("cannot make a zip archive: TensorKiln was built without minizip");
}

}  // namespace tensorkiln
