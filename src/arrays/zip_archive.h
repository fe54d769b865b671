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

/// The members, in their order. Throws FormatError with the cause.
std::vector<ZipMember> read_zip(const std::filesystem::path& path);

/// Gives the next `count` bytes of something, and fewer only at its end.
using ByteStream = std::function<std::string(std::size_t count)>;

/// These read no more than they are asked for. They throw FormatError with the cause.
std::vector<std::string> list_zip(const std::filesystem::path& path);
ByteStream open_zip_member(const std::filesystem::path& path, std::size_t index);

/// The bytes of an archive that stores the members uncompressed.
std::string to_zip(const std::vector<ZipMember>& members);

}  // namespace tensorkiln
