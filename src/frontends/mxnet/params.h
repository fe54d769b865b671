#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "arrays/array_files.h"

namespace tensorkiln::frontends::mxnet {

/// The type for which MXNet has this number.
std::optional<DType> dtype_of_flag(std::int64_t flag);

/// Reads a `.params` file of any release. Sparse arrays become dense, and empty ones are left out.
/// Errors name the file.
NamedArrays read_params(const std::filesystem::path& path);

/// The `.params` files that have the symbol file's prefix, in order.
std::vector<std::filesystem::path> find_params(const std::filesystem::path& symbol);

}  // namespace tensorkiln::frontends::mxnet
