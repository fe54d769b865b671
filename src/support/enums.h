#pragma once

#include <algorithm>
#include <string_view>

#include "support/check.h"

namespace tensorkiln {

/// An enum gets a text form from a function `enum_names(E)` beside it, which lists the names in the
/// enumerators' order. Engine files store the names, so enumerators may be reordered freely.
template <class E>
concept NamedEnum = requires(E value) {
  enum_names(value);
};

template <NamedEnum E>
std::string_view enum_name(E value) {
  return enum_names(value)[static_cast<std::size_t>(value)];
}

/// Throws InputError, listing the choices, if `text` is none of them. `what` names the setting.
template <NamedEnum E>
E parse_enum(std::string_view text, std::string_view what) {
  const auto names = enum_names(E{});
  const auto found = std::find(names.begin(), names.end(), text);
  TK_REQUIRE(InputError, found != names.end(), "{} must be one of {}; got '{}'", what,
             fmt::join(names, ", "), text);
  return static_cast<E>(found - names.begin());
}

}  // namespace tensorkiln

template <tensorkiln::NamedEnum E>
struct fmt::formatter<E> : fmt::formatter<std::string_view> {
  auto format(E value, fmt::format_context& context) const {
    return fmt::formatter<std::string_view>::format(tensorkiln::enum_name(value), context);
  }
};
