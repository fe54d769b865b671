#include "frontends/onnx/external_data.h"

#include <charconv>
#include <fstream>

#include "support/progress.h"

namespace tensorkiln::frontends::onnx {
namespace {

namespace fs = std::filesystem;

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

std::int64_t number_entry(const std::map<std::string, std::string>& entries, const std::string& key,
                          std::int64_t otherwise) {
  const auto found = entries.find(key);
  if (found == entries.end()) return otherwise;
  const std::string& text = found->second;
  std::int64_t number = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  TK_REQUIRE(FormatError, end == text.data() + text.size() && number >= 0,
             "its external data has the {} '{}'", key, text);
  return number;
}

bool is_lfs_pointer(std::ifstream& file) {
  constexpr std::string_view kStart = "version https://git-lfs";
  std::string start(kStart.size(), '\0');
  file.read(start.data(), std::ssize(start));
  file.clear();
  return start == kStart;
}

}  // namespace

fs::path ExternalData::locate(std::string location) const {
  TK_REQUIRE(FormatError, !model_.empty(),
             "its data is in '{}', and a model in memory has no folder; give the model's path",
             location);
  std::replace(location.begin(), location.end(), '\\', '/');  // As written on Windows.
  const fs::path relative = fs::path(location).lexically_normal();
  TK_REQUIRE(FormatError, !relative.empty(), "its external data has no location");
  TK_REQUIRE(FormatError, relative.is_relative() && *relative.begin() != "..",
             "its external data '{}' is outside the model's folder", location);

  // A download cache links both files into one store, so the model's real folder counts too.
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model_).parent_path(), error);
  const fs::path real_folder = fs::canonical(model_, error).parent_path();
  fs::path path = fs::canonical(folder / relative, error);
  if (error) path = fs::canonical(real_folder / relative, error);
  TK_REQUIRE(FormatError, !error && fs::is_regular_file(path, error),
             "its external data file {} is missing", (folder / relative).string());
  TK_REQUIRE(FormatError, is_inside(path, folder) || is_inside(path, real_folder),
             "its external data '{}' is a link to a file outside the model's folder", location);
  return path;
}

Tensor ExternalData::read(const std::map<std::string, std::string>& entries, std::int64_t count) {
  poll_interrupt();
  const auto location = entries.find("location");
  const fs::path path = locate(location == entries.end() ? "" : location->second);
  const std::int64_t offset = number_entry(entries, "offset", 0);
  const std::int64_t length = number_entry(entries, "length", 0);
  TK_REQUIRE(FormatError, length == 0 || length == count,
             "its external data has {} bytes, where its shape needs {}", length, count);
  File& file = files_[path];
  if (const auto shared = file.parts.find({offset, count}); shared != file.parts.end()) {
    return shared->second;
  }

  std::ifstream stream(path, std::ios::binary);
  TK_REQUIRE(FormatError, stream, "its external data file {} cannot be opened", path.string());
  TK_REQUIRE(FormatError, !is_lfs_pointer(stream),
             "its external data file {} is a Git LFS pointer; fetch the data with 'git lfs pull'",
             path.string());
  const std::int64_t size = stream.seekg(0, std::ios::end).tellg();
  TK_REQUIRE(FormatError, offset <= size && count <= size - offset,
             "its external data file {} is cut short: it has {} bytes, and {} are needed from {}",
             path.string(), size, count, offset);
  file.bytes_read += count;
  TK_REQUIRE(FormatError, file.bytes_read <= 2 * size,
             "its external data overlaps that of other tensors in {}", path.string());

  const Tensor bytes = Tensor::empty(DType::uint8, {count});
  TK_REQUIRE(FormatError, stream.seekg(offset).read(bytes.as<char>(), count),
             "its external data file {} cannot be read", path.string());
  return file.parts[{offset, count}] = bytes;
}

}  // namespace tensorkiln::frontends::onnx
