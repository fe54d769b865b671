#pragma once

#include <filesystem>
#include <optional>

#include "arrays/npy.h"
#include "arrays/zip_archive.h"

namespace tensorkiln {

struct NamedArray {
  std::string name;  ///< Empty for the array of a .npy file.
  Tensor tensor;
};

using NamedArrays = std::vector<NamedArray>;

/// Reads a .npy or .npz file, whatever it is called. Errors name the file.
NamedArrays read_arrays(const std::filesystem::path& path);

/// An array of a file, read along its first axis a few rows at a time.
class ArrayStream {
 public:
  /// The names of the arrays of a .npz file, or one empty name for a .npy file.
  static std::vector<std::string> names_in(const std::filesystem::path& path);

  ArrayStream(const std::filesystem::path& path, const std::string& name);

  const Ints& sizes() const { return header_.sizes; }
  std::int64_t rows_left() const { return header_.sizes[0] - rows_read_; }
  /// The next `count` rows, or all that are left.
  Tensor take(std::int64_t count);

 private:
  std::string label_;
  ByteStream bytes_;
  NpyHeader header_;
  std::int64_t rows_read_ = 0;
  std::optional<Tensor> whole_;  ///< An array in Fortran order has no rows that lie together.
};

/// Writes a .npz file if the path ends so, and otherwise the one array as a .npy file.
void write_arrays(const std::filesystem::path& path, const NamedArrays& arrays);

}  // namespace tensorkiln
