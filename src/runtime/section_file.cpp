#include "runtime/section_file.h"

#include <array>
#include <bit>
#include <cstring>

#include "support/check.h"
#include "support/file.h"
#include "support/hash.h"

namespace tensorkiln {
namespace {

static_assert(std::endian::native == std::endian::little, "engine files are little-endian");

constexpr std::array<char, 8> kMagic{'\x89', 'K', 'I', 'L', 'N', '\r', '\n', '\x1a'};
constexpr std::uint32_t kFormatVersion = 1;
constexpr std::uint64_t kAlignment = 64;

struct Header {
  std::array<char, 8> magic;
  std::uint32_t version;
  std::uint32_t sections;
  std::uint64_t file_bytes;
  std::uint64_t table_checksum;
  std::uint64_t checksum;  ///< Of the fields above.
};

struct Entry {
  std::uint64_t offset;
  std::uint64_t bytes;
  std::uint64_t checksum;
};

template <class T>
std::string_view bytes_in(const T* items, std::size_t count) {
  static_assert(std::has_unique_object_representations_v<T>);
  return {reinterpret_cast<const char*>(items), count * sizeof(T)};
}

std::uint64_t checksum_of(const Header& header) {
  return checksum(bytes_in(&header, 1).substr(0, offsetof(Header, checksum)));
}

std::uint64_t aligned(std::uint64_t offset) {
  return (offset + kAlignment - 1) / kAlignment * kAlignment;
}

Header read_header(std::string_view file) {
  TK_REQUIRE(FormatError, !file.empty(), "it is empty");
  TK_REQUIRE(FormatError,
             bytes_in(kMagic.data(), kMagic.size()).starts_with(file.substr(0, kMagic.size())),
             "it is not an engine file");
  TK_REQUIRE(FormatError, file.size() >= sizeof(Header), "it is truncated within its header");
  Header header{};
  std::memcpy(&header, file.data(), sizeof(Header));
  // Every version keeps this header, so damage is never taken for a newer format.
  TK_REQUIRE(FormatError, header.checksum == checksum_of(header) && header.version > 0,
             "it is damaged: the header does not match its checksum");
  TK_REQUIRE(FormatError, header.version <= kFormatVersion,
             "it has the newer format {}, and TensorKiln {} reads up to format {}; upgrade it",
             header.version, TENSORKILN_VERSION, kFormatVersion);
  TK_REQUIRE(FormatError, file.size() >= header.file_bytes,
             "it is truncated: it has {} of its {} bytes", file.size(), header.file_bytes);
  TK_REQUIRE(FormatError, file.size() == header.file_bytes,
             "it is damaged: {} bytes follow its end", file.size() - header.file_bytes);
  return header;
}

}  // namespace

void write_sections(const std::filesystem::path& path, const Sections& sections) {
  static constexpr std::array<char, kAlignment> kZeros{};
  std::vector<Entry> table(sections.size());
  Header header{kMagic, kFormatVersion, static_cast<std::uint32_t>(sections.size()), 0, 0, 0};
  // The first two parts are views, which are filled in below.
  std::vector<std::string_view> parts{bytes_in(&header, 1), bytes_in(table.data(), table.size())};
  std::uint64_t end = parts[0].size() + parts[1].size();
  for (std::size_t i = 0; i < sections.size(); ++i) {
    table[i] = {aligned(end), sections[i].size(), checksum(sections[i])};
    parts.emplace_back(kZeros.data(), table[i].offset - end);
    parts.push_back(sections[i]);
    end = table[i].offset + table[i].bytes;
  }
  header.file_bytes = end;
  header.table_checksum = checksum(parts[1]);
  header.checksum = checksum_of(header);
  write_atomically(path, parts);
}

Sections read_sections(std::string_view file) {
  const Header header = read_header(file);
  const std::size_t table_bytes = header.sections * sizeof(Entry);
  const std::string_view table = file.substr(sizeof(Header), table_bytes);
  TK_REQUIRE(FormatError, table.size() == table_bytes && checksum(table) == header.table_checksum,
             "it is damaged: the section table does not match its checksum");

  Sections sections;
  std::uint64_t end = sizeof(Header) + table_bytes;
  for (std::size_t i = 0; i < header.sections; ++i) {
    Entry entry{};
    std::memcpy(&entry, table.data() + i * sizeof(Entry), sizeof(Entry));
    TK_REQUIRE(FormatError,
               entry.offset == aligned(end) && entry.offset <= file.size() &&
                   entry.bytes <= file.size() - entry.offset,
               "it is damaged: section {} is out of place", i);
    TK_REQUIRE(FormatError,
               file.substr(end, entry.offset - end).find_first_not_of('\0') == file.npos,
               "it is damaged: the padding before section {} is not zero", i);
    sections.push_back(file.substr(entry.offset, entry.bytes));
    TK_REQUIRE(FormatError, checksum(sections.back()) == entry.checksum,
               "it is damaged: section {} does not match its checksum", i);
    end = entry.offset + entry.bytes;
  }
  TK_REQUIRE(FormatError, end == file.size(), "it is damaged: its last bytes are in no section");
  return sections;
}

}  // namespace tensorkiln
