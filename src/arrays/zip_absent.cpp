// Stands in for zip_archive.cpp in a build without minizip.

#include "arrays/zip_archive.h"
#include "support/check.h"

namespace tensorkiln {

std::vector<ZipMember> read_zip(const std::filesystem::path& /*path*/) {
  fail<UnsupportedError>("it is a zip archive, and TensorKiln was built without minizip");
}

std::string to_zip(const std::vector<ZipMember>& /*members*/) {
  fail<UnsupportedError>("cannot make a zip archive: TensorKiln was built without minizip");
}

}  // namespace tensorkiln
