#pragma once

#include "verify/piece.h"

namespace tensorkiln::verification {

/// Whether a quantized piece gives `wanted`, within `bound`, but for its quantization. Activations
/// are left unrounded, so that only the weights' rounding is left, whose size their scales tell.
bool differs_only_by_quantization(const Piece& quantized, const Tensor& wanted, double bound);

}  // namespace tensorkiln::verification
