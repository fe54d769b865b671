#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorkiln {

enum class LogLevel : std::uint8_t { error, warning, info, verbose, debug };

/// Receives one record, with no prefix and no final newline.
using LogCallback = std::function<void(LogLevel, std::string_view)>;

enum class Tune : std::uint8_t {
  none,       ///< Choose kernels by heuristics. Needs no device until the engine runs.
  automatic,  ///< Time the likely kernels, unless the engine file or the cache has the answer.
  full,       ///< Time every kernel that applies.
};

/// How an engine is made ready on this machine.
struct Options {
  /// "cpu", "cuda", or "auto": the target that the engine was built for, if it is present.
  std::string target = "auto";
  /// The GPU's index.
  int device = 0;
  Tune tune = Tune::automatic;
  /// CPU threads for one run. 0 means one for each core that the process may use.
  int threads = 0;
  /// The most scratch memory, in bytes, that a library kernel may ask for.
  std::int64_t workspace = std::int64_t{1} << 30;
  /// Where tuning results and compiled kernels are kept. By default `TENSORKILN_CACHE_DIR`, else
  /// `tensorkiln` in the user's cache folder.
  std::string cache_dir = {};
  /// Shared libraries that supply custom kernels and converters; see `tensorkiln/plugin.h`.
  std::vector<std::string> plugins = {};
  /// By default `TENSORKILN_LOG`, else `warning`.
  std::optional<LogLevel> log_level = {};
  /// By default records go to standard error.
  LogCallback log = {};
};

}  // namespace tensorkiln
