#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tensorkiln {

struct ZipMember {
  std::string name;
  std::string bytes;
};

/// The members, in their order. Throws FormatError with the cause.
std::vector<ZipMember> read_zip(const std::filesystem::path& path);

/// The bytes of an archive that stores the members uncompressed.
std::string to_zip(const std::vector<ZipMember>& members);

}  // namespace tensorkiln
