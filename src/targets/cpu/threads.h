#pragma once

#include <cstdint>

namespace tensorkiln::cpu {

/// How many cores the calling thread and its OpenMP threads may run on.
int usable_cores();

/// Sets how many OpenMP threads work for the calling thread, and then restores the setting, which
/// PyTorch shares.
class ThreadScope {
 public:
  /// 0 means one for each core, or fewer if OMP_NUM_THREADS says so.
  explicit ThreadScope(int wanted);
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;
  ~ThreadScope();

  int threads() const { return threads_; }

 private:
  int threads_;
  int previous_;
};

/// The items that fall to one thread.
struct Share {
  std::int64_t begin;
  std::int64_t end;
  int thread;
};

void share_out(std::int64_t count, std::int64_t cost, void (*call)(const void*, Share),
               const void* body);

/// Divides `count` items, of about `cost` operations each, among the threads that are worth waking.
/// `body` takes a Share, and must not throw.
template <class Body>
void parallel_for(std::int64_t count, std::int64_t cost, const Body& body) {
  share_out(
      count, cost, [](const void* self, Share share) { (*static_cast<const Body*>(self))(share); },
      &body);
}

void hand_out(std::int64_t count, double cycles, void (*call)(const void*, std::int64_t, int),
              const void* body);

/// Calls `body(item, thread)` for `count` items of about `cycles` each. A thread starts with its
/// own share, whose data it may still have from the step before, and then helps the others.
template <class Body>
void parallel_items(std::int64_t count, double cycles, const Body& body) {
  hand_out(
      count, cycles,
      [](const void* self, std::int64_t item, int thread) {
        (*static_cast<const Body*>(self))(item, thread);
      },
      &body);
}

}  // namespace tensorkiln::cpu
