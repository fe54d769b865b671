#include "targets/cpu/threads.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "support/cpu_quota.h"
#include "support/parallel.h"

namespace tensorkiln::cpu {
namespace {

/// Less work than this is done sooner than another thread starts on it.
constexpr std::int64_t kOperationsPerThread = 16384;

int default_threads() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  const auto asked = setting != nullptr ? std::strtol(setting, nullptr, 10) : 0;
  const int cores = usable_cores();
  return asked > 0 && asked < cores ? static_cast<int>(asked) : cores;
}

int usable_threads(int wanted) {
  // Each thread has its own affinity. A forked process runs on a new thread, and so looks again.
  thread_local const int kDefault = default_threads();
  if (omp_in_parallel() != 0) return 1;
  return std::min(wanted > 0 ? wanted : kDefault, omp_get_thread_limit());
}

}  // namespace

int usable_cores() {
  if (omp_get_proc_bind() == omp_proc_bind_false) return available_cores();
  // With OMP_PROC_BIND or OMP_PLACES, OpenMP has tied this thread to the first of its places.
  int in_places = 0;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    in_places += omp_get_place_num_procs(place);
  }
  return in_places > 0 ? cores_within_quota(std::min(in_places, omp_get_num_procs()))
                       : available_cores();
}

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

void hand_out(std::int64_t count, double cycles, void (*call)(const void*, std::int64_t, int),
              const void* body) {
  constexpr double kCyclesPerThread = 4000;
  constexpr std::int64_t kMostShares = 64;
  const auto useful = static_cast<std::int64_t>(static_cast<double>(count) *
                                                std::min(1.0, cycles / kCyclesPerThread));
  const std::int64_t workers = std::min<std::int64_t>(useful, omp_get_max_threads());
  if (workers <= 1) {
    for (std::int64_t item = 0; item < count; ++item) call(body, item, 0);
    return;
  }
  struct alignas(64) Queue {
    std::int64_t next;
    std::int64_t end;
  };
  std::array<Queue, kMostShares> queues;
  const std::int64_t shares = std::min(workers, kMostShares);
  for (std::int64_t i = 0; i < shares; ++i)
    queues[i] = {count * i / shares, count * (i + 1) / shares};
#pragma omp parallel
  {
    const int thread = omp_get_thread_num();
    for (std::int64_t turn = 0; thread < workers && turn < shares; ++turn) {
      Queue& queue = queues[(thread + turn) % shares];
      const std::atomic_ref next(queue.next);
      while (next.load(std::memory_order_relaxed) < queue.end) {
        const std::int64_t item = next.fetch_add(1, std::memory_order_relaxed);
        if (item < queue.end) call(body, item, thread);
      }
    }
  }
}

}  // namespace tensorkiln::cpu
