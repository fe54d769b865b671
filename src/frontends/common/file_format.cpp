#include "frontends/common/file_format.h"

#include <array>

#include "support/algorithms.h"
#include "support/check.h"
#include "support/text.h"

namespace tensorkiln::frontends {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kBytesLookedAt = 4096;

/// The first characters in ASCII, without a byte-order mark or white space.
std::string opening_text(std::string_view bytes) {
  std::string text(bytes.substr(0, kBytesLookedAt));
  if (text.starts_with("\xef\xbb\xbf")) {
    text.erase(0, 3);
  } else if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    text.erase(0, 2);
    std::erase(text, '\0');
  }
  return lower_case(trim(text));
}

/// Whether it opens with one of the fields of ONNX's ModelProto. The format has no signature.
bool may_be_onnx(std::string_view bytes) {
  return !bytes.empty() && contains("\x08\x12\x1a\x22\x28\x32\x3a\x42\x72"sv, bytes[0]);
}

}  // namespace

FileFormat detect_format(std::string_view bytes) {
  if (bytes.starts_with("\x12\x01\0\0\0\0\0\0"sv)) return FileFormat::mxnet_params;
  if (bytes.starts_with("PK")) return FileFormat::zip;
  if (bytes.starts_with("\x93NUMPY")) return FileFormat::npy;
  if (bytes.starts_with("\x89KILN")) return FileFormat::engine;
  if (opening_text(bytes).starts_with('{')) return FileFormat::json;
  return may_be_onnx(bytes) ? FileFormat::onnx : FileFormat::unknown;
}

void reject_failed_download(const std::filesystem::path& path, std::string_view bytes) {
  const std::string text = opening_text(bytes);
  const auto reject_if = [&](bool condition, std::string_view cause) {
    TK_REQUIRE(FormatError, !condition, "cannot read {}: {}", path.string(), cause);
  };
  reject_if(bytes.empty(), "it is empty");
  reject_if(text.starts_with("version https://git-lfs"),
            "it is a Git LFS pointer, not the file itself; run 'git lfs pull'");
  reject_if(text.starts_with("/annex/objects/"),
            "it is a git-annex pointer, not the file itself; run 'git annex get'");
  const bool has_markup =
      any_of(std::array{"<!doctype", "<html", "<head", "<?xml"},
             [&](const char* tag) { return text.find(tag) != std::string::npos; });
  reject_if(text.starts_with('<') && has_markup,
            "it is an HTML page, not the file itself; download it again from its raw link");
}

}  // namespace tensorkiln::frontends
