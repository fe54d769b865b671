#pragma once

#include "frontends/common/model_file.h"

namespace tensorkiln::frontends::onnx {

/// Throws FormatError for a damaged file, InputError for options that do not fit it, and one
/// UnsupportedError for all that cannot be converted. The model is `options.contents` if that is
/// set, and the path then only names it.
Graph import_file(const std::filesystem::path& path, const ImportOptions& options);

/// The same for a model in memory, which can have no external data.
Graph import_bytes(std::string_view bytes, const ImportOptions& options,
                   const std::filesystem::path& name = "the ONNX model");

/// The inputs whose values some operator needs when the engine is built.
std::vector<std::string> find_deciding_inputs(std::string_view bytes, const ImportOptions& options);

}  // namespace tensorkiln::frontends::onnx
