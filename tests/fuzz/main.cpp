// libFuzzer's entry points. The reader is named by the argument `--reader=NAME`.

#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "fuzz/mutators.h"
#include "fuzz/readers.h"
#include "support/algorithms.h"
#include "support/check.h"

namespace {

using namespace tensorkiln;

struct Session {
  Session() { std::filesystem::create_directories(folder); }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { std::filesystem::remove_all(folder); }

  std::filesystem::path folder =
      std::filesystem::temp_directory_path() / fmt::format("tensorkiln-fuzz-{}", ::getpid());
  std::string reader;
  fuzz::Mutator mutator;
};

Session& session() {
  static Session only;
  return only;
}

/// libFuzzer's own limit is on the wall clock, which a busy machine overruns. 0 lifts this one.
void abort_after_cpu_seconds(int seconds) {
  std::signal(SIGVTALRM, [](int) { std::abort(); });
  const itimerval timer{{0, 0}, {seconds, 0}};
  ::setitimer(ITIMER_VIRTUAL, &timer, nullptr);
}

/// Gives false where libFuzzer's own changes of bytes are the better ones.
bool change_structure(std::string& input) {
  fuzz::Mutator& mutator = session().mutator;
  const std::string& reader = session().reader;
  const bool is_structured = reader == "onnx" || reader == "engine" || reader == "mxnet";
  if (reader == "params" || reader == "image" || mutator.below(is_structured ? 10 : 2) == 0) {
    return false;
  }
  if (reader == "onnx") {
    mutator.change_message(input);
    return true;
  }
  const std::vector<std::string_view> parts = fuzz::split_parts(input);
  const std::size_t graph = reader == "engine" ? std::min<std::size_t>(1, parts.size() - 1) : 0;
  const std::string_view part = parts[mutator.below(6) == 0 ? mutator.below(parts.size()) : graph];
  std::string text(part);
  mutator.change_text(text);
  input.replace(part.data() - input.data(), part.size(), text);
  return true;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most);

/// As without ASan, a tensor that is too large gets no memory, and is then a DeviceError.
const char* __asan_default_options() {  // NOLINT(bugprone-reserved-identifier)
  return "allocator_may_return_null=1:max_allocation_size_mb=512:malloc_context_size=0:"
         "quarantine_size_mb=32:detect_stack_use_after_return=0";
}

int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  constexpr std::string_view kOption = "--reader=";
  for (const std::string_view argument : std::vector(*arguments, *arguments + *count)) {
    if (argument.starts_with(kOption)) session().reader = argument.substr(kOption.size());
  }
  TK_REQUIRE(InputError, contains(fuzz::reader_names(), session().reader),
             "--reader must be one of {}", fmt::join(fuzz::reader_names(), ", "));
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most, unsigned seed) {
  session().mutator.seed(seed);
  std::string input(data, size);
  if (!change_structure(input) || input.size() > most) return LLVMFuzzerMutate(data, size, most);
  return input.copy(data, most);
}

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  abort_after_cpu_seconds(20);
  fuzz::feed(session().reader, {data, size}, session().folder);
  abort_after_cpu_seconds(0);
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
