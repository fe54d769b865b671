#pragma once

// What the kernels of steps in INT8 want to know.

#include "plan/plan.h"

namespace tensorkiln {

/// Whether the step is a convolution, a matmul or a max pool of int8, with a float32 subject.
bool reads_integers(const Step& step);

/// Whether the steps that write an int8 operand show that it holds no negative number.
bool is_never_negative(const Plan& plan, const Operand& operand);

/// `clamp(subject * scale + bias + residual * residual_scale, low, high)`, which for an int8
/// output is then rounded and added to `zero`.
struct ScalingEpilogue {
  std::vector<float> scale;  ///< By channel, as is the bias.
  std::vector<float> bias;
  std::optional<Operand> residual;  ///< int8, and not broadcast.
  float residual_scale = 0;
  float low = 0;
  float high = 0;
  float zero = 0;
};

/// The epilogue of a product with static sizes in that form, if it has it and the output is int8 or
/// float32.
std::optional<ScalingEpilogue> match_scaling_epilogue(const Plan& plan, const Step& step);

}  // namespace tensorkiln
