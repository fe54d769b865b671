#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "tensorkiln/tensor.h"

namespace tensorkiln {

enum class Precision : std::uint8_t { fp32, tf32, fp16, bf16, int8 };

/// How INT8 chooses the largest magnitude that an activation keeps.
enum class CalibrationMethod : std::uint8_t {
  minmax,      ///< The largest that was seen.
  percentile,  ///< One that all but 0.001% of the elements stay below.
  entropy,     ///< The one that loses the least information.
};

/// A model's inputs in host memory, by name or by position, as in "0". A batch may have any size.
using Sample = std::map<std::string, TensorView>;

/// By a module's path or a node's name, which covers all below it; by an operator, as in "Conv"; or
/// by both, as in "encoder.3@torch.add". Where several cover a call, the narrowest decides.
using PrecisionOverrides = std::map<std::string, Precision>;

/// What refines an engine's precision.
struct PrecisionOptions {
  PrecisionOverrides precision_overrides = {};
  /// Gives the next sample, or nothing after the last. Its memory must last until the next call.
  std::function<std::optional<Sample>()> calibration = {};
  CalibrationMethod calibration_method = CalibrationMethod::percentile;
  /// The relative L2 error against FP32 that each result may have on the calibration samples.
  /// A few more calls are pinned to FP32 if that takes it.
  std::optional<double> tolerance = {};
  /// Receives the overrides that the tolerance added.
  std::function<void(const PrecisionOverrides&)> on_pinned = {};
};

}  // namespace tensorkiln
