#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/execution.h"

namespace tensorkiln {

/// The idle executions of one model, for callers that do not keep their own. An execution passes to
/// another thread only when none of its calls can still fail, so an error stays with the thread
/// that caused it. Safe from many threads.
class ExecutionPool {
 public:
  /// This thread's last one, else any that is free, else null.
  std::shared_ptr<Execution> take();
  /// One that `is_captured` in a caller's CUDA graph is only kept, as the graph uses its memory.
  void give_back(std::shared_ptr<Execution> execution, bool is_captured = false);
  /// As Context::check_errors, for this thread's calls.
  void check_errors();

 private:
  struct Entry {
    std::shared_ptr<Execution> execution;
    std::weak_ptr<const void> thread;  ///< Expires when the thread ends.
    bool is_captured = false;

    bool is_ours() const;
    /// Whether another thread may have it.
    bool is_free() const;
  };

  std::mutex mutex_;
  std::vector<Entry> idle_;
  std::vector<Entry> captured_;
};

}  // namespace tensorkiln
