#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "support/algorithms.h"
#include "support/check.h"
#include "support/version.h"

namespace tensorkiln {

/// What is being compiled for: the target, and the versions of "torch", "opset" or "tensorrt".
struct Environment {
  std::string target = {};
  std::map<std::string, Version> versions = {};
};

/// When a registry entry applies. The default is always.
struct Condition {
  std::string target = {};
  std::map<std::string, VersionRange> versions = {};

  bool holds(const Environment& environment) const {
    return (target.empty() || target == environment.target) &&
           all_of(versions, [&](const auto& required) {
             const auto actual = environment.versions.find(required.first);
             return actual != environment.versions.end() &&
                    required.second.contains(actual->second);
           });
  }

  std::string text() const {
    auto parts = map(versions, [](const auto& item) { return item.first + item.second.text(); });
    if (!target.empty()) parts.insert(parts.begin(), "target " + target);
    return fmt::format("{}", fmt::join(parts, ", "));
  }
};

enum class Author : std::uint8_t { builtin, user };

/// Maps operator keys to what handles them: a front end's converters, or a target's kernels.
/// A key such as "aten::add" covers every overload, and "aten::add.Tensor" only that one.
template <class Handler>
class Registry {
 public:
  struct Entry {
    std::string key;
    Handler handler;
    Condition condition;
    Author author;
  };

  void add(const std::string& key, Handler handler, Condition condition = {},
           Author author = Author::builtin) {
    const std::lock_guard lock(mutex_);
    std::vector<Entry>& entries = entries_[key];
    const bool repeated = any_of(entries, [&](const Entry& entry) {
      return entry.author == Author::builtin && entry.condition.text() == condition.text();
    });
    TK_REQUIRE(InternalError, author == Author::user || !repeated, "{} is registered twice", key);
    entries.push_back({key, std::move(handler), std::move(condition), author});
  }

  /// The entry that applies. A user's beats ours, then an exact overload wins, then the latest.
  std::optional<Handler> find(const std::string& key, const Environment& environment = {}) const {
    std::optional<Entry> best;
    for (Entry& entry : entries_for(key)) {
      if (entry.condition.holds(environment) && (!best || entry.author >= best->author)) {
        best = std::move(entry);
      }
    }
    return best ? std::optional(best->handler) : std::nullopt;
  }

  /// Every entry that covers the key, whatever its condition, from general to specific.
  std::vector<Entry> entries_for(const std::string& key) const {
    const std::lock_guard lock(mutex_);
    std::vector<Entry> result;
    const auto collect = [&](const std::string& name) {
      if (const auto found = entries_.find(name); found != entries_.end()) {
        result.insert(result.end(), found->second.begin(), found->second.end());
      }
    };
    const std::size_t overload = key.find('.', key.find("::"));
    if (overload != std::string::npos) collect(key.substr(0, overload));
    collect(key);
    return result;
  }

  std::vector<Entry> entries() const {
    const std::lock_guard lock(mutex_);
    std::vector<Entry> result;
    for (const auto& item : entries_) {
      result.insert(result.end(), item.second.begin(), item.second.end());
    }
    return result;
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::vector<Entry>> entries_;
};

/// Runs a function as the library loads, which lets each file register its own entries.
struct AtLoad {
  explicit AtLoad(void (*function)()) { function(); }
};

}  // namespace tensorkiln
