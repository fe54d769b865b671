#include "targets/cpu/fork.h"

#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <fstream>
#include <future>
#include <sstream>
#include <thread>

namespace tensorkiln::cpu {
namespace {

/// The kernel knows of a fork that came before this library was loaded.
bool was_forked_without_exec() {
  constexpr unsigned kForkedWithoutExec = 0x40;
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));  // What follows the program's name.
  std::string skipped;
  for (int field = 0; field < 6; ++field) fields >> skipped;
  unsigned flags = 0;
  fields >> flags;
  return (flags & kForkedWithoutExec) != 0;
}

/// Works for one other thread, until the process ends.
class StandIn {
 public:
  StandIn() {
    std::thread([this] { serve(); }).detach();
  }

  void run(const std::function<void()>& work) {
    std::packaged_task<void()> task(work);
    std::future<void> done = task.get_future();
    {
      const std::lock_guard lock(mutex_);
      task_ = std::move(task);
    }
    has_task_.notify_one();
    done.get();
  }

 private:
  [[noreturn]] void serve() {
    while (true) {
      std::unique_lock lock(mutex_);
      has_task_.wait(lock, [&] { return task_.valid(); });
      std::packaged_task<void()> task = std::move(task_);
      lock.unlock();
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable has_task_;
  std::packaged_task<void()> task_;
};

bool is_forked = was_forked_without_exec();
/// Never destroyed, since its thread never ends. A child forgets its parent's.
StandIn* stand_in = nullptr;

[[maybe_unused]] const int kForkHandler = ::pthread_atfork(nullptr, nullptr, [] {
  is_forked = true;
  stand_in = nullptr;
});

}  // namespace

bool may_have_stale_pool() { return is_forked && ::gettid() == ::getpid(); }

void run_on_fresh_thread(const std::function<void()>& work) {
  if (stand_in == nullptr) stand_in = new StandIn;
  stand_in->run(work);
}

}  // namespace tensorkiln::cpu
