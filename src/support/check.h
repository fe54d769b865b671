#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <utility>

#include "tensorkiln/error.h"

namespace tensorkiln {

/// Throws `E` with a formatted message.
template <class E, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw E(fmt::format(message, std::forward<Args>(args)...));
}

[[noreturn]] inline void fail_assertion(const char* condition, const char* file, int line) {
  fail<InternalError>("{}:{}: expected {}. This is a bug in TensorKiln; please report it", file,
                      line, condition);
}

}  // namespace tensorkiln

/// States an invariant of our own code. It is checked in every build.
#define TK_ASSERT(condition) \
  ((condition) ? void() : ::tensorkiln::fail_assertion(#condition, __FILE__, __LINE__))

/// Throws `E` unless the condition holds. The message is only built on failure.
#define TK_REQUIRE(E, condition, ...) ((condition) ? void() : ::tensorkiln::fail<E>(__VA_ARGS__))

/// Refuses a part of a model unless the condition holds.
#define TK_SUPPORTED(condition, ...) TK_REQUIRE(UnsupportedError, condition, __VA_ARGS__)
