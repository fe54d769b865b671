#include "fuzz/mutators.h"

#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <optional>

namespace tensorkiln::fuzz {
namespace {

constexpr std::string_view kDigits = "0123456789";

enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

struct Field {
  std::uint64_t tag;
  std::string value;  ///< Without its length.
};

std::optional<std::uint64_t> take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

/// None if the bytes are no message.
std::vector<Field> fields_of(std::string_view bytes) {
  std::vector<Field> fields;
  while (!bytes.empty()) {
    const std::uint64_t tag = take_varint(bytes).value_or(0);
    const std::uint64_t type = tag & 7;
    std::optional<std::uint64_t> number;
    if (type == kVarint || type == kBytes) number = take_varint(bytes);
    if (type == kFixed32 || type == kFixed64) number = type == kFixed32 ? 4 : 8;
    if (tag < 8 || !number || (type != kVarint && *number > bytes.size())) return {};
    fields.push_back({tag, type == kVarint ? varint(*number) : std::string(bytes, 0, *number)});
    if (type != kVarint) bytes.remove_prefix(*number);
  }
  return fields;
}

std::string encode(const Field& field) {
  return varint(field.tag) + ((field.tag & 7) == kBytes ? varint(field.value.size()) : "") +
         field.value;
}

/// Where the item that starts at `start` meets its comma, or the end of its list or object.
std::size_t end_of_item(std::string_view text, std::size_t start) {
  int depth = 0;
  bool is_quoted = false;
  std::size_t at = start;
  for (; at < text.size(); ++at) {
    const char c = text[at];
    is_quoted ^= c == '"';
    if (is_quoted) continue;
    if (c == '[' || c == '{' || c == '(') ++depth;
    if (c == ']' || c == '}' || c == ')') --depth;
    if (depth < 0 || (depth == 0 && c == ',')) break;
  }
  return at;
}

}  // namespace

std::int64_t Mutator::number_near(std::int64_t old) {
  const auto small = [&] { return static_cast<std::uint64_t>(below(5)) - 2; };
  constexpr std::array kPowers{8, 16, 20, 24, 30, 31, 32, 33, 40, 53, 61, 62, 63};
  const std::uint64_t edge = (std::uint64_t{1} << kPowers[below(kPowers.size())]) + small();
  const std::array<std::uint64_t, 7> choices{old + small(), old + small(), small(), below(12),
                                             edge,          edge,          -edge};
  return static_cast<std::int64_t>(choices[below(choices.size())]);
}

std::string Mutator::trade(const std::string& place, std::string_view piece) {
  constexpr std::size_t kMostKept = 512;
  constexpr std::size_t kMostPlaces = 4096;
  if (seen_.size() > kMostPlaces) seen_.clear();
  std::vector<std::string>& pieces = seen_[place];
  if (pieces.size() < kMostKept) pieces.emplace_back(piece);
  pieces[below(pieces.size())] = piece;
  return pieces[below(pieces.size())];
}

void Mutator::change_number(std::string& text) {
  std::size_t start = text.find_first_of(kDigits, below(text.size()));
  if (start == std::string::npos) return;
  const std::size_t end = std::min(text.find_first_not_of(kDigits, start), text.size());
  if (start > 0 && text[start - 1] == '-') --start;
  const std::int64_t old = std::strtoll(text.c_str() + start, nullptr, 10);
  text.replace(start, end - start, std::to_string(number_near(old)));
}

void Mutator::change_item(std::string& text) {
  const std::size_t mark = text.find_first_of("[{(,:", below(text.size()));
  if (mark == std::string::npos) return;
  const std::size_t start = mark + 1;
  const std::string item = text.substr(start, end_of_item(text, start) - start);
  // A value's place is its key, and an item's is what it opens with.
  const std::size_t key = std::min<std::size_t>(mark, 5);
  const std::string other =
      trade(text[mark] == ':' ? text.substr(mark - key, key) : item.substr(0, 2), item);
  const std::size_t choice = text[mark] == ':' ? 0 : below(4);
  if (choice == 0) text.replace(start, item.size(), other);
  if (choice == 1) text.insert(start, other + ",");
  if (choice == 2) text.insert(start, item + ",");
  if (choice == 3) {
    const bool has_next = text.c_str()[start + item.size()] == ',';
    const bool has_comma = has_next || text[mark] == ',';
    text.erase(has_comma && !has_next ? mark : start, item.size() + (has_comma ? 1 : 0));
  }
}

void Mutator::change_text(std::string& text) {
  if (text.empty()) return;
  below(2) == 0 ? change_number(text) : change_item(text);
}

void Mutator::change_bytes(std::string& bytes) {
  const auto overwrite = [&](auto value) {
    std::memcpy(&bytes[below(bytes.size() / sizeof(value)) * sizeof(value)], &value, sizeof(value));
  };
  using Limits = std::numeric_limits<float>;
  const std::array reals{Limits::infinity(), Limits::quiet_NaN(), Limits::lowest(), 1e-30F,
                         static_cast<float>(number_near(0))};
  if (bytes.size() >= 8 && below(3) != 0) return overwrite(number_near(bytes[0]));
  if (bytes.size() >= 4) return overwrite(reals[below(reals.size())]);
  if (!bytes.empty()) overwrite(static_cast<char>(number_near(bytes[0])));
}

void Mutator::change_message(std::string& message, const std::string& place) {
  std::vector<Field> fields = fields_of(message);
  if (fields.empty()) return change_bytes(message);
  // The longer of two, since it has more inside.
  auto field = fields.begin() + static_cast<std::ptrdiff_t>(below(fields.size()));
  const auto rival = fields.begin() + static_cast<std::ptrdiff_t>(below(fields.size()));
  if (rival->value.size() > 2 * field->value.size() + 8) field = rival;

  const std::string inner =
      place.substr(place.size() > 3 ? place.size() - 3 : 0) + varint(field->tag);
  const std::string other = trade(inner, field->value);
  const std::size_t choice = below(place.empty() ? 64 : 12);
  std::string_view value = field->value;
  if (choice == 0) {
    fields.erase(field);
  } else if (choice == 1) {
    fields.insert(field, {field->tag, below(2) == 0 ? other : field->value});
  } else if (choice == 2) {
    field->value = other;
  } else if ((field->tag & 7) == kVarint) {
    field->value = varint(number_near(static_cast<std::int64_t>(take_varint(value).value_or(0))));
  } else if (value.size() < 24 &&
             value.find_first_of(std::string_view("\0\1\2\x08\n", 5)) == value.npos) {
    field->value = other;  // A name.
  } else if ((field->tag & 7) == kBytes) {
    change_message(field->value, inner);
  } else {
    change_bytes(field->value);
  }
  message.clear();
  for (const Field& each : fields) message += encode(each);
}

}  // namespace tensorkiln::fuzz
