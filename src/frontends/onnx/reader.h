#pragma once

#include <filesystem>

#include "frontends/onnx/model.h"

namespace tensorkiln::frontends::onnx {

// Both throw FormatError, which does not name the model's file.

StoredModel read_file(const std::filesystem::path& path);
/// With no folder to look in, external data is an error.
StoredModel read_bytes(std::string_view bytes);

}  // namespace tensorkiln::frontends::onnx
