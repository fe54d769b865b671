#pragma once

// Operators that some target has a kernel for. Each is defined by one spelling in primitives, which
// is its reference evaluation and what every other target runs.

#include "ops/builder.h"

namespace tensorkiln::ops {

enum class Normalization : std::uint8_t {
  standard,  ///< To a mean of 0 and a variance of 1.
  softmax,
  log_softmax,
};

constexpr auto enum_names(Normalization) {
  return std::to_array<std::string_view>({"standard", "softmax", "log_softmax"});
}

/// Rescales the elements along some axes by their own statistics.
struct Normalize {
  static constexpr std::string_view kName = "normalize";
  Normalization kind = Normalization::standard;
  Ints axes;
  double epsilon = 0;  ///< Added to the variance.

  void fields(auto& field) {
    field("kind", kind);
    field("axes", axes);
    field("epsilon", epsilon);
  }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
  Value spell(Builder& b, const Values& inputs) const;
};

/// `softmax(scale * Q K' + mask) V` for Q [B, H, L, D], K [B, H, S, D] and V [B, H, S, E].
/// The mask is optional, and [B, H, L, S]; a boolean one says which keys count. A query for which
/// none does gives zeros.
struct Attention {
  static constexpr std::string_view kName = "attention";
  double scale = 1;

  void fields(auto& field) { field("scale", scale); }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
  Value spell(Builder& b, const Values& inputs) const;
};

/// The operator in primitives, if it is a composite.
std::optional<Value> spell_composite(Builder& b, const Op& op, const Values& inputs);

}  // namespace tensorkiln::ops
