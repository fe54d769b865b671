#include "support/cpu_quota.h"

#include <algorithm>
#include <fstream>
#include <string>

namespace tensorkiln {
namespace {

/// No limit reads "max" in version 2 of control groups, and -1 in version 1.
std::optional<double> quota_of(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<double> cpu_quota(const std::filesystem::path& root) {
  std::optional<double> least;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is "number:controllers:path", with no controllers in version 2.
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // The groups above it limit it too, and a container may see its own group at the top.
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      const std::optional<double> quota = quota_of(root / "sys/fs/cgroup" / controllers / group);
      if (quota && (!least || *quota < *least)) least = quota;
      if (group.empty()) break;
    }
  }
  return least;
}

int cores_within_quota(int cores) {
  static const std::optional<double> kQuota = cpu_quota();
  // Rounded down: a thread that is stopped for using too much holds up all the others.
  return std::max(1, static_cast<int>(std::min<double>(cores, kQuota.value_or(cores))));
}

}  // namespace tensorkiln
