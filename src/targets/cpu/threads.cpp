#include "targets/cpu/threads.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>

#include "support/parallel.h"

namespace tensorkiln::cpu {
namespace {

/// Less work than this is done sooner than another thread starts on it.
constexpr std::int64_t kOperationsPerThread = 16384;

/// Whether this process was forked from one that had used OpenMP. GNU OpenMP would then wait for
/// ever for the parent's threads.
bool lost_threads_to_fork() {
  static std::atomic<bool> forked = false;
  [[maybe_unused]] static const int kHandler =
      ::pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return forked;
}

int usable_threads(int wanted) {
  static const int kCores = available_cores();
  if (lost_threads_to_fork() || omp_in_parallel() != 0) return 1;
  return std::min(wanted > 0 ? wanted : kCores, omp_get_thread_limit());
}

}  // namespace

ThreadScope::ThreadScope(int wanted)
    : threads_(usable_threads(wanted)), previous_(omp_get_max_threads()) {
  omp_set_num_threads(threads_);
}

ThreadScope::~ThreadScope() { omp_set_num_threads(previous_); }

void share_out(std::int64_t count, std::int64_t cost, void (*call)(const void*, Share),
               const void* body) {
  const std::int64_t useful = std::min(count, count * cost / kOperationsPerThread);
  if (useful <= 1 || omp_get_max_threads() == 1) return call(body, {0, count, 0});
    // Always the whole team: GNU OpenMP ends and restarts threads whenever its size changes.
#pragma omp parallel
  {
    const std::int64_t workers = std::min<std::int64_t>(useful, omp_get_num_threads());
    const int thread = omp_get_thread_num();
    if (thread < workers) {
      call(body, {count * thread / workers, count * (thread + 1) / workers, thread});
    }
  }
}

}  // namespace tensorkiln::cpu
