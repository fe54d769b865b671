#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tensorkiln/engine.h"
#include "tensorkiln/precision.h"

namespace tensorkiln {

/// How a model file becomes an engine. The target "auto" is the GPU if there is one.
struct BuildOptions : Options, PrecisionOptions {
  /// By default the model's own. Inputs and outputs keep the model's types.
  std::optional<Precision> precision = {};
  /// Sizes and ranges, such as "1..32,3,224,224" or "1,3,side=320..1280/32,side=320..1280/32", by
  /// the input's name or position. A range is tuned for its largest size, or for 8 in "1..32@8".
  std::map<std::string, std::string> shapes = {};
  /// The types of an MXNet model's inputs, by name or position, where they are not float32.
  std::map<std::string, DType> types = {};
  /// MXNet's weights. By default the one `.params` file with the symbol's prefix.
  std::filesystem::path params = {};
  /// The values at which to cut the graph. By default the file's own outputs.
  std::vector<std::string> outputs = {};
  /// Other names for the results, in their order.
  std::vector<std::string> output_names = {};
  /// Keeps NaN and infinity through fused convolutions, matmuls and pools too.
  bool strict_nan = false;
  /// Runs made-up inputs through the engine and the unoptimised model, and warns if they disagree.
  bool check = true;
  /// Strings to store with the engine.
  std::map<std::string, std::string> metadata = {};
};

/// Builds an engine from an ONNX file or an MXNet symbol file, whatever it is called.
TENSORKILN_API Engine compile(const std::filesystem::path& path, const BuildOptions& options = {});

}  // namespace tensorkiln
