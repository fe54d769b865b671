#include "support/progress.h"

#include <atomic>
#include <utility>

namespace tensorkiln {
namespace {

std::atomic<void (*)()> interrupt_check = nullptr;
thread_local const ProgressListener::Callback* current_listener = nullptr;

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void poll_interrupt() {
  if (const auto check = interrupt_check.load(std::memory_order_relaxed)) check();
}

void report_progress(std::string_view stage, std::int64_t done, std::int64_t total) {
  if (current_listener != nullptr && *current_listener) (*current_listener)(stage, done, total);
  poll_interrupt();
}

ProgressListener::ProgressListener(Callback callback)
    : callback_(std::move(callback)), outer_(std::exchange(current_listener, &callback_)) {}

ProgressListener::~ProgressListener() { current_listener = outer_; }

}  // namespace tensorkiln
