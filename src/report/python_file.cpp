#include "report/python_file.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>
#include <optional>

#include "support/check.h"
#include "support/file.h"

namespace tensorkiln::report {
namespace {

std::string with_plain_newlines(std::string_view bytes) {
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (!bytes.substr(i).starts_with("\r\n")) text += bytes[i] == '\r' ? '\n' : bytes[i];
  }
  return text;
}

/// From a comment such as "# -*- coding: latin-1 -*-" in the first two lines. Empty if none.
std::string declared_encoding(std::string_view text) {
  constexpr std::string_view kLetters =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.";
  const auto skip = [](std::string_view& rest, std::size_t count) {
    rest.remove_prefix(std::min(count, rest.size()));
  };
  for (int number = 1; number <= 2; ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    skip(text, line.size() + 1);
    skip(line, line.find_first_not_of(" \t\f"));
    if (!line.empty() && line[0] != '#') break;
    skip(line, std::min(line.find("coding:"), line.find("coding=")));
    if (line.empty()) continue;
    skip(line, line.find_first_not_of(" \t", std::string_view("coding:").size()));
    return std::string(line.substr(0, line.find_first_not_of(kLetters)));
  }
  return "";
}

std::optional<std::string> to_utf8(std::string text, const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return std::nullopt;
  std::string result(4 * text.size(), '\0');
  char* from = text.data();
  char* to = result.data();
  std::size_t left = text.size();
  std::size_t room = result.size();
  iconv(converter, &from, &left, &to, &room);
  iconv_close(converter);
  result.resize(result.size() - room);
  return left == 0 ? std::optional(result) : std::nullopt;
}

}  // namespace

std::string read_python_file(const std::filesystem::path& path) {
  std::string text = with_plain_newlines(MappedFile(path).bytes());
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) return text.substr(kByteOrderMark.size());
  const std::string declared = declared_encoding(text);
  if (declared.empty()) return text;
  // Python's "euc_jp" is iconv's "euc-jp", and its "latin-1" is "latin1".
  std::string dashed = declared;
  std::replace(dashed.begin(), dashed.end(), '_', '-');
  std::string joined = dashed;
  std::erase(joined, '-');
  std::optional<std::string> decoded = to_utf8(text, dashed);
  if (!decoded) decoded = to_utf8(text, joined);
  TK_REQUIRE(InputError, decoded, "cannot read the source file {} as {}", path.string(), declared);
  return *decoded;
}

}  // namespace tensorkiln::report
