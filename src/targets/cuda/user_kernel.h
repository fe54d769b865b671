#pragma once

// What custom kernels need of CUDA. Without CUDA's headers, each throws DeviceError.

#include <array>
#include <functional>
#include <variant>

#include "ir/tensor.h"

namespace tensorkiln::cuda {

/// Runs `work` with that GPU's primary context current.
void with_gpu(int index, const std::function<void()>& work);

/// Such as "NVIDIA H100 (SM90)".
std::string describe_gpu(int index);

/// CUDA source of the user's own.
struct UserSource {
  std::string kernel;  ///< Its name, for messages.
  std::string text;
  std::string entry;  ///< A __global__ function, perhaps with template arguments.
};

struct CompiledSource {
  std::string symbol;
  std::vector<std::string> parameters;  ///< The entry's types, such as "float const*" and "int".
  std::string code;
};

/// Needs no GPU. Throws InputError, with the compiler's words, if the source is at fault.
CompiledSource compile_user_source(const UserSource& source, int capability,
                                   const std::string& cache_dir);

/// How to launch for certain shapes.
struct UserLaunch {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  /// For each parameter: the place of a tensor among the inputs and outputs, or its bytes.
  std::vector<std::variant<std::size_t, std::string>> arguments;
};

/// A compiled source on one GPU.
struct UserFunction {
  std::vector<std::string> parameters;
  std::function<void(const UserLaunch&, const std::vector<void*>& tensors, void* stream)> launch;
};

UserFunction load_user_function(const UserSource& source, int device, const std::string& cache_dir);

}  // namespace tensorkiln::cuda
