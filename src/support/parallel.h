#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace tensorkiln {

/// The number of cores that this process may run on.
int available_cores();

/// Calls `task(0)` to `task(count - 1)` on short-lived threads, and rethrows the first failure.
/// This is for the coarse work of a build; a run uses its target's own threads. An interrupt
/// stops it between tasks, and with a `stage` it reports its progress.
void run_in_parallel(std::int64_t count, const std::function<void(std::int64_t)>& task,
                     std::string_view stage = {});

}  // namespace tensorkiln
