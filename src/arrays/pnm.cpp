#include "arrays/pnm.h"

#include <charconv>
#include <cstdint>

#include "support/check.h"

namespace tensorkiln {
namespace {

class PnmReader {
 public:
  explicit PnmReader(std::string_view bytes) : rest_(bytes) {}

  /// The next in decimal, of at most `digits` digits.
  std::int64_t number(std::size_t digits = 9) {
    while (!rest_.empty() && std::string_view("# \t\r\n\v\f").find(rest_[0]) != rest_.npos) {
      rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.find_first_of("\r\n"), rest_.size())
                                          : 1);
    }
    const std::string_view text = rest_.substr(0, digits);
    std::uint32_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    TK_REQUIRE(FormatError, error == std::errc(), "it is damaged or cut short");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  std::int64_t byte() {
    TK_REQUIRE(FormatError, !rest_.empty(), "it is cut short");
    const auto value = static_cast<std::uint8_t>(rest_[0]);
    rest_.remove_prefix(1);
    return value;
  }

 private:
  std::string_view rest_;
};

}  // namespace

std::optional<std::string> as_plain_pnm(std::string_view file) {
  if (file.size() < 2 || file[0] != 'P' || file[1] < '1' || file[1] > '6') return std::nullopt;
  const bool is_text = file[1] <= '3';
  const bool is_bitmap = file[1] == '1' || file[1] == '4';
  const bool has_colour = file[1] == '3' || file[1] == '6';
  PnmReader reader(file.substr(2));
  const std::int64_t width = reader.number();
  const std::int64_t height = reader.number();
  const std::int64_t white = is_bitmap ? 1 : reader.number();
  TK_REQUIRE(FormatError, width > 0 && white > 0 && white < 1 << 16, "its header is damaged");
  if (!is_text) reader.byte();

  std::string plain = fmt::format("P{} {} {} 255\n", has_colour ? 6 : 5, width, height);
  std::int64_t bits = 0;
  const auto value_at = [&](std::int64_t column) {
    if (is_text) return is_bitmap ? reader.number(1) : reader.number();
    if (is_bitmap) {
      if (column % 8 == 0) bits = reader.byte();
      return bits >> (7 - column % 8) & 1;
    }
    const std::int64_t first = reader.byte();
    return white < 256 ? first : first << 8 | reader.byte();
  };
  for (std::int64_t row = 0; row < height; ++row) {
    for (std::int64_t column = 0; column < width * (has_colour ? 3 : 1); ++column) {
      const std::int64_t value = std::min(value_at(column), white);
      // In a bitmap 1 is black.
      plain += static_cast<char>(((is_bitmap ? 1 - value : value) * 255 + white / 2) / white);
    }
  }
  return plain;
}

}  // namespace tensorkiln
