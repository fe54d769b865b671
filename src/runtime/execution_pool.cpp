#include "runtime/execution_pool.h"

#include <algorithm>
#include <functional>
#include <iterator>

namespace tensorkiln {
namespace {

/// Unlike a thread's id, it is never that of a later thread.
const std::shared_ptr<const void>& this_threads_token() {
  thread_local const std::shared_ptr<const void> kToken = std::make_shared<char>();
  return kToken;
}

}  // namespace

bool ExecutionPool::Entry::is_ours() const {
  const std::shared_ptr<const void>& token = this_threads_token();
  return !thread.owner_before(token) && !token.owner_before(thread);
}

bool ExecutionPool::Entry::is_free() const {
  const Executor::Outcome outcome = execution->executor().outcome();
  if (outcome != Executor::Outcome::failed || !thread.expired()) {
    return outcome == Executor::Outcome::good;
  }
  try {
    execution->executor().check_errors();
  } catch (const InputError&) {
    // Its thread has ended, so nobody is left to tell.
  }
  return true;
}

std::shared_ptr<Execution> ExecutionPool::take() {
  const std::lock_guard lock(mutex_);
  auto found = std::find_if(idle_.rbegin(), idle_.rend(), std::mem_fn(&Entry::is_ours));
  if (found == idle_.rend()) {
    found = std::find_if(idle_.rbegin(), idle_.rend(), std::mem_fn(&Entry::is_free));
  }
  if (found == idle_.rend()) return nullptr;
  std::shared_ptr<Execution> execution = std::move(found->execution);
  idle_.erase(std::next(found).base());
  return execution;
}

void ExecutionPool::give_back(std::shared_ptr<Execution> execution, bool is_captured) {
  const std::lock_guard lock(mutex_);
  (is_captured ? captured_ : idle_)
      .push_back({std::move(execution), this_threads_token(), is_captured});
}

void ExecutionPool::check_errors() {
  // They leave the pool meanwhile, so that other threads need not wait too.
  std::vector<Entry> ours;
  {
    const std::lock_guard lock(mutex_);
    for (std::vector<Entry>* entries : {&idle_, &captured_}) {
      const auto first =
          std::stable_partition(entries->begin(), entries->end(), std::not_fn(&Entry::is_ours));
      std::move(first, entries->end(), std::back_inserter(ours));
      entries->erase(first, entries->end());
    }
  }
  std::exception_ptr failure;
  for (Entry& entry : ours) {
    try {
      if (!failure) entry.execution->executor().check_errors();
    } catch (const Error&) {
      failure = std::current_exception();
    }
    give_back(std::move(entry.execution), entry.is_captured);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tensorkiln
