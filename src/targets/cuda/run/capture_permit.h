#pragma once

// If a thread synchronises the whole GPU during a capture, its call fails, or crashes in the
// driver. Threads that use engines often do that. So a call captures only while there is no other.

#include <mutex>

namespace tensorkiln::cuda {

/// Counts this thread until it ends. The first time, it waits for a capture that is under way.
void count_this_thread();

/// A lock to hold during a capture. It is not locked if there must be none.
std::unique_lock<std::mutex> permit_to_capture();

/// Counts a thread for good: one that uses no engine, and has spoiled a capture.
void count_unknown_thread();

}  // namespace tensorkiln::cuda
