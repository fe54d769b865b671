#pragma once

#include <filesystem>
#include <string>

#include "ir/origin.h"

namespace tensorkiln {

/// Such as "model.py:27", or "net.onnx" for a node of a file.
inline std::string file_and_line(const Origin& origin) {
  const std::string file = std::filesystem::path(origin.file).filename();
  return origin.line == 0 ? file : file + ":" + std::to_string(origin.line);
}

/// Such as " (model.py:27)" or " (net.onnx, node 'conv1')", to follow a call's name. It is empty if
/// the place is unknown.
inline std::string place_in_brackets(const Origin& origin) {
  if (origin.file.empty()) return "";
  return " (" + file_and_line(origin) + (origin.line == 0 ? ", " + origin.function : "") + ")";
}

}  // namespace tensorkiln
