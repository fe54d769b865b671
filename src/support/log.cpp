#include "support/log.h"

#include <cstdio>
#include <cstdlib>

#include "support/progress_line.h"

namespace tensorkiln {

Log::Log(const Options& options) : callback_(options.log) {
  level_ = options.log_level ? *options.log_level
                             : environment_choice<LogLevel>("TENSORKILN_LOG").value_or(level_);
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
