#pragma once

#include <functional>
#include <optional>

#include "ir/graph.h"

namespace tensorkiln::verification {

/// The part of a graph that computes one value from others whose elements are known.
class Piece {
 public:
  /// Gives a value's elements, or null. It knows at least the graph's inputs.
  using Known = std::function<const Tensor*(Value)>;

  /// It reaches back from `result` to known values. The graph must outlive it.
  Piece(const Graph& graph, Value result, const Known& known, Bindings bindings);

  /// Those that compute at run time, in order.
  const std::vector<const Node*>& nodes() const { return nodes_; }
  const Tensors& inputs() const { return inputs_; }
  bool computes(Value value) const;
  bool has_barrier() const;
  bool quantizes() const;
  /// The calls that it does the work of, in order.
  Ints origins() const;
  /// The coarsest floating-point type that it rounds to.
  DType precision() const;
  /// The most terms in any of its sums.
  std::int64_t longest_sum() const;
  /// The elements and the multiplications that it computes.
  double work() const;

  /// A graph of its own with fixed sizes, from "input0", "input1"... to "output". There is none if
  /// a size in it depends on data.
  std::optional<Graph> extract() const;

 private:
  std::int64_t elements(Value value) const;
  std::int64_t terms(const Node& node) const;

  const Graph& graph_;
  Value result_;
  Bindings bindings_;
  std::vector<const Node*> nodes_;
  std::vector<const Node*> constants_;
  Values sources_;
  Tensors inputs_;
};

/// Of two floating-point types, the one with fewer digits; at best float32.
DType coarser(DType a, DType b);

}  // namespace tensorkiln::verification
