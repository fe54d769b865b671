#include "targets/cuda/run/capture_permit.h"

#include <atomic>

namespace tensorkiln::cuda {
namespace {

std::mutex capture_mutex;
std::atomic<int> counted_threads = 0;

struct CountedThread {
  CountedThread() {
    const std::lock_guard lock(capture_mutex);
    ++counted_threads;
  }
  CountedThread(const CountedThread&) = delete;
  CountedThread& operator=(const CountedThread&) = delete;
  ~CountedThread() { --counted_threads; }
};

}  // namespace

void count_this_thread() { static thread_local const CountedThread counted; }

std::unique_lock<std::mutex> permit_to_capture() {
  std::unique_lock lock(capture_mutex);
  if (counted_threads > 1) lock.unlock();
  return lock;
}

void count_unknown_thread() { ++counted_threads; }

}  // namespace tensorkiln::cuda
