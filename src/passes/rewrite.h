#pragma once

#include <functional>

#include "ops/builder.h"

namespace tensorkiln {

/// Builds the graph that a pass returns. Every value that a rule sees belongs to that new graph, so
/// a rule that looks at an operand's producer finds it already rewritten.
class Rewriter : public Builder {
 public:
  using Builder::Builder;

  /// Whether at most one operand or output reads the value.
  bool is_used_once(Value x) const { return x.id >= std::ssize(uses_) || uses_[x.id] <= 1; }
  /// What stands for a value of the old graph: an input, a constant, or an earlier node's result.
  Value renamed(Value old) const { return renamed_.at(old.id); }
  void rename(Value old, Value value, int uses);

  /// What a rule gives to replace each of a node's results.
  Value all(Values results) { return (several = std::move(results)).front(); }
  Values several;

  /// The node that computes `x` at run time, if it applies a `T`.
  template <class T>
  const Node* made_by(Value x) const {
    const Node* node = graph().producer(x);
    return node != nullptr && !graph().is_constant(x) && node->op.is<T>() ? node : nullptr;
  }
  const Node* made_by(Value x, ops::Fn fn) const {
    const Node* node = made_by<ops::Elementwise>(x);
    return node != nullptr && is_function(node->op, fn) ? node : nullptr;
  }

 private:
  std::vector<int> uses_;
  Values renamed_;
};

/// Gives the value that replaces a node's result, or nothing to keep the node. The node's inputs
/// are the new graph's; its outputs are the old graph's.
using Rule = std::function<std::optional<Value>(Rewriter&, const Node&)>;

/// What a rule gives for a node that nothing will read.
constexpr Value kDropped{};

/// Copies the graph in order, constants first, offering each node to `rule`.
Graph rewrite(const Graph& graph, const Rule& rule);

/// The same for nodes that compute at run time, which is all that most rules care for.
Graph rewrite_computation(const Graph& graph, const Rule& rule);

}  // namespace tensorkiln
