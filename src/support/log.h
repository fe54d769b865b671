#pragma once

#include <array>

#include "support/enums.h"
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

}  // namespace tensorkiln
