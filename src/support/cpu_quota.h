#pragma once

#include <filesystem>
#include <optional>

namespace tensorkiln {

/// How many cores' worth of time the control groups of this process allow it, if any sets a limit.
/// `root` holds proc/ and sys/.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

/// As many of the cores as this process can keep busy, and at least one.
int cores_within_quota(int cores);

}  // namespace tensorkiln
