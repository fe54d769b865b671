// Stands in for zip_archive.cpp in a build without minizip.

#include "arrays/zip_archive.h"
#include "support/check.h"

namespace tensorkiln {

void visit_zip(const std::filesystem::path& /*path*/,
               const std::function<void(const PackedMember&)>& /*visit*/) {
  fail<UnsupportedError>("it is a zip archive, and TensorKiln was built without minizip");
}

ByteStream open_zip_member(const std::filesystem::path& path, std::size_t /*index*/) {
  visit_zip(path, {});
  return {};
}

std::string to_zip(const std::vector<ZipMember>& /*members*/) {
  fail<UnsupportedError>("cannot make a zip archive: TensorKiln was built without minizip");
}

}  // namespace tensorkiln
