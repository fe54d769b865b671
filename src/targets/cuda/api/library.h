#pragma once

// CUDA's libraries are opened on first use, so that one build runs with or without them.

#include <cuda.h>

#include <cstdint>
#include <memory>
#include <type_traits>

namespace tensorkiln::cuda {

enum class Library : std::uint8_t { driver, nvrtc, cudnn, cublas_lt };

/// Throws DeviceError, saying what to install, if the library or the function is missing.
void* find_function(Library library, const char* name);

/// Throws DeviceError unless the call succeeded.
void check(CUresult result, const char* call);

/// Owns a C handle, given as its pointer type.
template <class Pointer>
using Handle = std::shared_ptr<std::remove_pointer_t<Pointer>>;

}  // namespace tensorkiln::cuda

#define TK_QUOTE(name) #name

/// A library's function, looked up once. Headers turn some names into versioned ones by macros,
/// which the extra level of expansion follows.
#define TK_FUNCTION(library, name)                                                                \
  ([] {                                                                                           \
    static const auto function = reinterpret_cast<decltype(&(name))>(                             \
        ::tensorkiln::cuda::find_function(::tensorkiln::cuda::Library::library, TK_QUOTE(name))); \
    return function;                                                                              \
  }())

#define TK_DRIVER(name, ...) \
  ::tensorkiln::cuda::check(TK_FUNCTION(driver, name)(__VA_ARGS__), #name)
