#include "arrays/array_files.h"

#include "arrays/npy.h"
#include "arrays/zip_archive.h"
#include "support/file.h"

namespace tensorkiln {
namespace {

constexpr std::string_view kSuffix = ".npy";

NamedArray parse_member(const ZipMember& member) {
  std::string name = member.name;
  if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
  try {
    return {name, parse_npy(member.bytes)};
  } catch (const Error& error) {
    fail<FormatError>("array '{}': {}", name, error.what());
  }
}

}  // namespace

NamedArrays read_arrays(const std::filesystem::path& path) {
  const MappedFile file(path);
  try {
    if (file.bytes().starts_with("PK")) return map(read_zip(path), parse_member);
    return {{"", parse_npy(file.bytes())}};
  } catch (const Error& error) {
    fail<FormatError>("cannot read {}: {}", path.string(), error.what());
  }
}

void write_arrays(const std::filesystem::path& path, const NamedArrays& arrays) {
  if (path.extension() != ".npz") {
    TK_ASSERT(arrays.size() == 1);
    return write_atomically(path, {to_npy(arrays[0].tensor)});
  }
  const auto to_member = [](const NamedArray& array) {
    return ZipMember{array.name + std::string(kSuffix), to_npy(array.tensor)};
  };
  write_atomically(path, {to_zip(map(arrays, to_member))});
}

}  // namespace tensorkiln
