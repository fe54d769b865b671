#pragma once

#include "compiler/precision/precision.h"
#include "compiler/precision/samples.h"

namespace tensorkiln {

/// Runs an optimised graph on the samples in FP32, and quantizes what has the precision int8.
/// What cannot be quantized gets the precision `rest`.
Graph calibrate(const Graph& graph, const Batches& batches, CalibrationMethod method, DType rest,
                const TrialBuilder& build, const Log& log);

}  // namespace tensorkiln
