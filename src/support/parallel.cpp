#include "support/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "support/cpu_quota.h"
#include "support/progress.h"

namespace tensorkiln {

int available_cores() {
  cpu_set_t allowed;
  return cores_within_quota(sched_getaffinity(0, sizeof allowed, &allowed) == 0
                                ? CPU_COUNT(&allowed)
                                : static_cast<int>(std::thread::hardware_concurrency()));
}

void run_in_parallel(std::int64_t count, const std::function<void(std::int64_t)>& task,
                     std::string_view stage) {
  std::atomic<std::int64_t> next = 0;
  std::atomic<std::int64_t> done = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  const auto work = [&] {
    try {
      for (std::int64_t index = next++; index < count; index = next++) {
        stage.empty() ? poll_interrupt() : report_progress(stage, done, count);
        task(index);
        ++done;
      }
    } catch (...) {
      next = count;
      const std::lock_guard lock(mutex);
      if (!failure) failure = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (std::ssize(helpers) + 1 < std::min<std::int64_t>(count, available_cores())) {
      helpers.emplace_back(work);
    }
    work();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tensorkiln
