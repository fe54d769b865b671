#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace tensorkiln {

struct ZipMember {
  std::string name;
  std::string bytes;
};

/// Gives the next `count` bytes of something, and fewer only at its end.
using ByteStream = std::function<std::string(std::size_t count)>;

/// A member that has not been unpacked.
struct PackedMember {
  std::string name;
  std::uint64_t size = 0;  ///< When unpacked.
  ByteStream take;
};

/// These unpack no more than they are asked for. They throw FormatError with the cause.
void visit_zip(const std::filesystem::path& path,
               const std::function<void(const PackedMember&)>& visit);
ByteStream open_zip_member(const std::filesystem::path& path, std::size_t index);

/// The bytes of an archive that stores the members uncompressed.
std::string to_zip(const std::vector<ZipMember>& members);

}  // namespace tensorkiln
