#pragma once

// Recognises formulas however a model has grouped their operands.

#include <optional>

#include "ops/builder.h"

namespace tensorkiln {

/// The node that computes `x` at run time, if it applies `fn`.
const Node* applying(const Graph& graph, Value x, ops::Fn fn);

/// A value and a literal that leaves its shape alone.
struct WithNumber {
  Value x;
  double number;
};

/// Reads `x * number`, in either order or as a division.
std::optional<WithNumber> find_scaling(const Graph& graph, Value value);
/// Reads `x + number`, in either order.
std::optional<WithNumber> find_offset(const Graph& graph, Value value);

struct Gelu {
  Value input;
  bool by_tanh;
};

/// The GELU that a node completes. Only its inputs are read.
std::optional<Gelu> find_gelu(const Graph& graph, const Node& last);

}  // namespace tensorkiln
