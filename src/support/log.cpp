#include "support/log.h"

#include <cctype>
#include <cstdio>
#include <cstdlib>

#include "support/progress_line.h"

namespace tensorkiln {

Log::Log(const Options& options) : callback_(options.log) {
  if (options.log_level) {
    level_ = *options.log_level;
  } else if (std::string text = environment_variable("TENSORKILN_LOG"); !text.empty()) {
    for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    level_ = parse_enum<LogLevel>(text, "TENSORKILN_LOG");
  }
  if (!callback_) {
    callback_ = [](LogLevel, std::string_view record) {
      ProgressLine::make_way();
      fmt::print(stderr, "{}\n", record);
    };
  }
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace tensorkiln
