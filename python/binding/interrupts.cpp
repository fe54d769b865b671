// Lets Ctrl-C stop native work that runs without the GIL.

#include <pthread.h>

#include <atomic>
#include <chrono>

#include "binding.h"
#include "support/progress.h"

namespace tensorkiln::python {
namespace {

/// Python runs signal handlers on this thread alone.
std::atomic<pthread_t> signal_thread;

void run_signal_handlers() {
  using Clock = std::chrono::steady_clock;
  // Taking the GIL from a busy thread can cost 5 ms.
  constexpr auto kInterval = std::chrono::milliseconds(100);
  static Clock::time_point last;
  if (::pthread_equal(::pthread_self(), signal_thread) == 0 || Clock::now() - last < kInterval) {
    return;
  }
  const nb::gil_scoped_acquire lock;
  last = Clock::now();
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

void watch_for_interrupts() {
  const nb::object main_thread = nb::module_::import_("threading").attr("main_thread")();
  signal_thread = nb::cast<pthread_t>(main_thread.attr("ident"));
  ::pthread_atfork(nullptr, nullptr, [] { signal_thread = ::pthread_self(); });
  set_interrupt_check(run_signal_handlers);
}

}  // namespace tensorkiln::python
