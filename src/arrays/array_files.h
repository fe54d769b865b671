#pragma once

#include <filesystem>

#include "ir/tensor.h"

namespace tensorkiln {

struct NamedArray {
  std::string name;  ///< Empty for the array of a .npy file.
  Tensor tensor;
};

using NamedArrays = std::vector<NamedArray>;

/// Reads a .npy or .npz file, whatever it is called. Errors name the file.
NamedArrays read_arrays(const std::filesystem::path& path);

/// Writes a .npz file if the path ends so, and otherwise the one array as a .npy file.
void write_arrays(const std::filesystem::path& path, const NamedArrays& arrays);

}  // namespace tensorkiln
