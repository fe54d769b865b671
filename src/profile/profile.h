#pragma once

#include <nlohmann/json_fwd.hpp>

#include "runtime/execution.h"

namespace tensorkiln {

/// One step's share of a call. A step in a loop counts all its trips.
struct KernelProfile {
  std::int64_t index = 0;  ///< Its number in the plan's table.
  std::string work;        ///< Such as "conv+add+max".
  std::string result;
  std::string kernel;
  std::vector<Origin> origins;
  double seconds = 0;
  double operations = 0;  ///< Two for each multiply-add of a product; the rest is not counted.
  double bytes = 0;       ///< With each operand read once.
  /// What the operations and the bytes would take at the device's limits.
  double compute_seconds = 0;
  double memory_seconds = 0;

  std::string_view bound() const { return compute_seconds > memory_seconds ? "compute" : "memory"; }
  /// 1 at the nearer limit. Data that stays in a cache can give more.
  double efficiency() const {
    return seconds > 0 ? std::max(compute_seconds, memory_seconds) / seconds : 0;
  }
};

/// In the plan's order, without the steps that did not run.
using Profile = std::vector<KernelProfile>;

/// Makes `call`, which must run the execution once, several times, and gives each step's median.
Profile profile(Execution& execution, const std::function<void()>& call, int calls);

nlohmann::ordered_json to_json(const Profile& profile);

/// A table, slowest kernel first.
std::string to_text(const Profile& profile);

}  // namespace tensorkiln
