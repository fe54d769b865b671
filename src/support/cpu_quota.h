#pragma once

#include <filesystem>
#include <optional>

namespace tensorkiln {

/// How many cores' worth of time the control groups of this process allow it, if any sets a limit.
/// `root` holds proc/ and sys/.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace tensorkiln
