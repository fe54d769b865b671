#pragma once

#include <array>
#include <optional>

#include "support/enums.h"
#include "support/text.h"
#include "tensorkiln/options.h"

namespace tensorkiln {

constexpr auto enum_names(LogLevel) {
  return std::to_array<std::string_view>({"error", "warning", "info", "verbose", "debug"});
}
constexpr auto enum_names(Tune) {
  return std::to_array<std::string_view>({"none", "auto", "full"});
}

/// Sends the records that are at or above a level to the user's callback.
class Log {
 public:
  explicit Log(const Options& options = {});

  bool shows(LogLevel level) const { return level <= level_; }

  template <class... Args>
  void operator()(LogLevel level, fmt::format_string<Args...> message, Args&&... args) const {
    if (shows(level)) callback_(level, fmt::format(message, std::forward<Args>(args)...));
  }

 private:
  LogLevel level_ = LogLevel::warning;
  LogCallback callback_;
};

/// The variable's value, or "" if it is not set.
std::string environment_variable(const char* name);

/// The choice that a variable names, in upper or lower case. Any other text is an InputError.
template <NamedEnum E>
std::optional<E> environment_choice(const char* name) {
  const std::string text = lower_case(environment_variable(name));
  if (text.empty()) return std::nullopt;
  return parse_enum<E>(text, name);
}

}  // namespace tensorkiln
