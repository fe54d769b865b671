#include "arrays/array_files.h"

#include <fstream>

#include "support/file.h"

namespace tensorkiln {
namespace {

constexpr std::string_view kSuffix = ".npy";

std::string array_name(std::string member) {
  if (member.ends_with(kSuffix)) member.resize(member.size() - kSuffix.size());
  return member;
}

bool is_archive(const std::filesystem::path& path) {
  return MappedFile(path).bytes().starts_with("PK");
}

ByteStream open_file(const std::filesystem::path& path) {
  const auto file = std::make_shared<std::ifstream>(path, std::ios::binary);
  return [file, size = std::filesystem::file_size(path)](std::size_t count) {
    std::string bytes(std::min<std::size_t>(count, size), '\0');
    file->read(bytes.data(), std::ssize(bytes));
    bytes.resize(file->gcount());
    return bytes;
  };
}

template <class Read>
auto reading(const std::string& what, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    fail<FormatError>("cannot read {}: {}", what, error.what());
  }
}

NamedArray unpack_array(const PackedMember& member) {
  const std::string name = array_name(member.name);
  try {
    std::uint64_t left = member.size;
    const NpyHeader header = read_npy_header([&](std::size_t count) {
      std::string bytes = member.take(count);
      left -= bytes.size();
      return bytes;
    });
    expect_npy_bytes(header, left);
    return {name, parse_npy_elements(header, member.take(left))};
  } catch (const Error& error) {
    fail<FormatError>("array '{}': {}", name, error.what());
  }
}

}  // namespace

NamedArrays read_arrays(const std::filesystem::path& path) {
  const MappedFile file(path);
  return reading(path, [&]() -> NamedArrays {
    if (!file.bytes().starts_with("PK")) return {{"", parse_npy(file.bytes())}};
    NamedArrays arrays;
    visit_zip(path, [&](const PackedMember& member) { arrays.push_back(unpack_array(member)); });
    return arrays;
  });
}

std::vector<std::string> ArrayStream::names_in(const std::filesystem::path& path) {
  if (!is_archive(path)) return {""};
  std::vector<std::string> names;
  reading(path, [&] {
    visit_zip(path, [&](const PackedMember& member) { names.push_back(array_name(member.name)); });
  });
  return names;
}

ArrayStream::ArrayStream(const std::filesystem::path& path, const std::string& name)
    : label_(name.empty() ? path.string() : fmt::format("'{}' of {}", name, path.string())) {
  const std::vector<std::string> names = names_in(path);
  reading(label_, [&] {
    const std::size_t index = std::find(names.begin(), names.end(), name) - names.begin();
    bytes_ = is_archive(path) ? open_zip_member(path, index) : open_file(path);
    header_ = read_npy_header(bytes_);
    TK_REQUIRE(FormatError, !header_.sizes.empty(), "it has no axis of samples");
    if (!header_.fortran_order) return;
    const std::size_t bytes = product(header_.sizes) * bytes_of(header_.dtype);
    whole_ = parse_npy_elements(header_, bytes_(bytes + 1));  // One more, to see if any follow.
  });
}

Tensor ArrayStream::take(std::int64_t count) {
  NpyHeader part = header_;
  part.sizes[0] = std::min(count, rows_left());
  const std::int64_t first = rows_read_;
  rows_read_ += part.sizes[0];
  if (whole_) {
    return whole_->restrided(part.sizes, {to_shape(whole_->strides), first * whole_->strides[0]});
  }
  return reading(label_, [&] {
    const Dim bytes = product(to_shape(part.sizes)) * bytes_of(part.dtype);
    return parse_npy_elements(part, bytes_(bytes.value()));
  });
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
