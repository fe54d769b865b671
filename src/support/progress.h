#pragma once

// Points in long work at which it can be watched and stopped.

#include <cstdint>
#include <functional>
#include <string_view>

namespace tensorkiln {

/// Sets, for the whole process, what `poll_interrupt` calls. The check throws to stop the work.
void set_interrupt_check(void (*check)());

/// Throws if the user has asked this thread to stop. It is cheap enough for every node of a graph.
void poll_interrupt();

/// Says that `done` of the `total` parts of a stage, such as "timing kernels", are finished. It
/// also polls for an interrupt.
void report_progress(std::string_view stage, std::int64_t done, std::int64_t total);

/// While it lives, it hears what its own thread reports, in place of any older listener.
class ProgressListener {
 public:
  using Callback = std::function<void(std::string_view, std::int64_t, std::int64_t)>;

  explicit ProgressListener(Callback callback);
  ProgressListener(const ProgressListener&) = delete;
  ProgressListener& operator=(const ProgressListener&) = delete;
  ~ProgressListener();

 private:
  Callback callback_;
  const Callback* outer_;
};

}  // namespace tensorkiln
