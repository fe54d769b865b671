#pragma once

// Short formulas that several front ends must spell alike, so that they fuse alike.

#include "frontends/common/decompositions.h"

namespace tensorkiln::frontends {

/// By multiplication. The exponent must not be negative.
Value whole_power(Builder& b, Value x, std::int64_t exponent);
/// By the bits of the exponent. A negative one leaves nothing of any base but 1 and -1.
Value integer_power(Builder& b, Value x, Value exponent);
/// Of floats, where a product or a root gives it more cheaply than `pow`.
MaybeValue simple_power(Builder& b, Value x, double exponent);
/// -1, 0 or 1. It is 0 for NaN.
Value sign(Builder& b, Value x);

Value leaky_relu(Builder& b, Value x, Builder::Term slope);
/// `scale * x` above 0, and `scale * alpha * (exp(input_scale * x) - 1)` below.
Value elu(Builder& b, Value x, double alpha, double scale, double input_scale);
/// `log(1 + exp(beta * x)) / beta`, which is taken to be `x` once `beta * x` passes the threshold.
Value softplus(Builder& b, Value x, double beta, double threshold);

/// Repeats each head of keys or values [..., H, S, D] for the queries' heads that share it.
Value repeat_heads(Builder& b, Value x, const Dim& heads);

}  // namespace tensorkiln::frontends
