#include "support/progress_line.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "support/check.h"
#include "support/log.h"
#include "support/progress.h"

namespace tensorkiln {
namespace {

using Seconds = std::chrono::duration<double>;

/// Nothing if the line is turned off.
std::optional<Seconds> delay_before_showing() {
  const std::string text = environment_variable("TENSORKILN_PROGRESS");
  if (text == "off") return std::nullopt;
  double seconds = 1;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, seconds);
  TK_REQUIRE(InputError, text.empty() || (error == std::errc() && stop == end && seconds >= 0),
             "TENSORKILN_PROGRESS must be off or a number of seconds; got '{}'", text);
  return Seconds(seconds);
}

bool is_in_background(int terminal) {
  const pid_t foreground = tcgetpgrp(terminal);
  return foreground > 0 && foreground != getpgrp();
}

std::size_t columns_of(int terminal) {
  winsize size{};
  return ioctl(terminal, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

class ProgressLine::Display {
 public:
  /// The process that has a line, or 0. A forked child inherits it, and so leaves the rest alone.
  static inline std::atomic<pid_t> owner = 0;
  static inline std::mutex mutex;
  static inline Display* current = nullptr;

  Display(int terminal, Seconds delay) : terminal_(terminal), delay_(delay) {
    const std::lock_guard lock(mutex);
    current = this;
  }
  Display(const Display&) = delete;
  Display& operator=(const Display&) = delete;
  ~Display() {
    ticker_.request_stop();
    ticker_.join();
    const std::lock_guard lock(mutex);
    erase();
    current = nullptr;
    owner = 0;
  }

  /// The caller holds the mutex.
  void erase() {
    if (!shown_.empty()) put("");
    quiet_until_ = age() + 2 * kTick;
  }

 private:
  static constexpr Seconds kTick{0.1};

  Seconds age() const { return std::chrono::steady_clock::now() - start_; }

  void hear(std::string_view stage, std::int64_t done, std::int64_t total) {
    if (owner != getpid()) return;
    const std::lock_guard lock(mutex);
    const bool is_new = stage != stage_;
    stage_ = stage;
    done_ = done;
    total_ = total;
    if (is_new) stage.empty() ? erase() : draw();
  }

  /// A thread of its own keeps the clock going through work that reports nothing.
  void tick(const std::stop_token& stop) {
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex);
    while (!stopped.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); })) draw();
  }

  void draw() {
    if (stage_.empty() || age() < std::max(delay_, quiet_until_) || is_in_background(terminal_)) {
      return;
    }
    const auto seconds = static_cast<int>(age().count());
    std::string text = fmt::format("TensorKiln {}:{:02}  {}", seconds / 60, seconds % 60, stage_);
    if (total_ > 1) {
      constexpr std::int64_t kWidth = 24;
      const std::string filled(std::clamp<std::int64_t>(done_, 0, total_) * kWidth / total_, '#');
      text += fmt::format("  [{:<{}}] {} of {}", filled, kWidth, done_, total_);
    } else if (total_ == 0 && done_ > 0) {
      text += fmt::format("  {} done", done_);
    }
    // A line that wrapped could not be erased.
    text.resize(std::min(text.size(), columns_of(terminal_) - 1));
    if (text != shown_) put(text);
  }

  void put(const std::string& text) {
    const std::string bytes = "\r" + text + "\x1b[K";
    // A terminal that has gone away is no reason to stop a build.
    if (write(terminal_, bytes.data(), bytes.size()) >= 0) shown_ = text;
  }

  int terminal_;
  Seconds delay_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Seconds quiet_until_{0};
  std::string stage_;
  std::int64_t done_ = 0;
  std::int64_t total_ = 0;
  std::string shown_;
  ProgressListener listener_{[this](auto... report) { hear(report...); }};
  std::jthread ticker_{[this](const std::stop_token& stop) { tick(stop); }};
};

ProgressLine::ProgressLine(int descriptor) {
  const std::optional<Seconds> delay = delay_before_showing();
  if (!delay || isatty(descriptor) == 0 || environment_variable("TERM") == "dumb") return;
  if (pid_t nobody = 0; Display::owner.compare_exchange_strong(nobody, getpid())) {
    display_ = std::make_unique<Display>(descriptor, *delay);
  }
}

ProgressLine::~ProgressLine() = default;

void ProgressLine::make_way() {
  if (Display::owner != getpid()) return;
  const std::lock_guard lock(Display::mutex);
  if (Display::current != nullptr) Display::current->erase();
}

}  // namespace tensorkiln
