#pragma once

#include <memory>

namespace tensorkiln {

/// While it lives, a line on a terminal shows what its thread reports by `report_progress`. The
/// line appears once the work has taken a second, or the seconds in TENSORKILN_PROGRESS, and is
/// erased at the end. Nothing is written to a file or a pipe, from a background job, or beside
/// another line.
/// A stage with no name erases it.
class ProgressLine {
 public:
  /// Throws InputError if TENSORKILN_PROGRESS is neither "off" nor a number.
  explicit ProgressLine(int descriptor);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  /// Erases the process's line for a moment, so that a log record can be written. For any thread.
  static void make_way();

 private:
  class Display;
  std::unique_ptr<Display> display_;
};

}  // namespace tensorkiln
