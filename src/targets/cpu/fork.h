#pragma once

// GNU OpenMP keeps a pool for each thread that has used it. A forked process inherits the pool of
// the thread that forked, but not its threads, and would wait for them for ever. Any other thread
// makes a pool of its own.

#include <functional>

namespace tensorkiln::cpu {

/// Whether this is the thread that a forked process started with.
bool may_have_stale_pool();

/// Runs `work` on a thread that this process started, and waits for it. Exceptions pass through.
void run_on_fresh_thread(const std::function<void()>& work);

/// Runs `work`, which uses that many OpenMP threads, where it cannot hang.
template <class Work>
void run_with_pool(int threads, const Work& work) {
  threads != 1 && may_have_stale_pool() ? run_on_fresh_thread(work) : work();
}

}  // namespace tensorkiln::cpu
