#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "tensorkiln/engine.h"
#include "tensorkiln/precision.h"

namespace tensorkiln {

struct RefitOptions {
  /// MXNet's weights. By default the one `.params` file with the symbol's prefix.
  std::filesystem::path params = {};
  /// An engine that was calibrated for INT8 needs one of these two: samples as for `compile`, or
  /// leave to keep the scales of its activations.
  std::function<std::optional<Sample>()> calibration = {};
  bool keep_calibration = false;
};

/// An engine like this one, with the weights of an ONNX file, an MXNet symbol file or a `.params`
/// file. Nothing is tuned. Throws InputError, naming what differs, for another architecture.
TENSORKILN_API Engine refitted(const Engine& engine, const std::filesystem::path& model,
                               const RefitOptions& options = {});

}  // namespace tensorkiln
