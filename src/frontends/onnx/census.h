#pragma once

#include <string_view>

namespace tensorkiln::frontends::onnx {

/// Two bytes of a file can become hundreds in memory. So this counts a model's parts without
/// storing any, and throws FormatError if they are too many. It leaves damage to the parser.
void check_counts(std::string_view model);

}  // namespace tensorkiln::frontends::onnx
