#pragma once

#include "ir/graph.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace tensorkiln {

/// Appends operators to a graph. Axes may be negative, and count from the end.
class Builder {
 public:
  /// An operand of arithmetic: a value, or a number that takes the other operand's type.
  using Term = std::variant<Value, double>;

  explicit Builder(Graph& graph) : graph_(graph) {}

  Graph& graph() const { return graph_; }
  const Type& type(Value x) const { return graph_.type(x); }
  DType dtype(Value x) const { return type(x).dtype; }
  const Shape& shape(Value x) const { return type(x).shape; }
  int rank(Value x) const { return type(x).rank(); }
  const Dim& size(Value x, std::int64_t axis) const { return shape(x)[wrap_axis(x, axis)]; }
  /// The axis counted from the front. Throws InputError if `x` has no such axis.
  std::int64_t wrap_axis(Value x, std::int64_t axis) const;

  /// What the nodes that are added from now on inherit.
  Provenance provenance;

  Value emit(Op op, Values inputs);
  /// For an operator with several results.
  Values emit_all(Op op, Values inputs);
  /// A size that a barrier's result will give. `opt` is the one to tune for.
  Dim unknown_size(std::int64_t min, std::int64_t max, std::int64_t opt);
  /// Makes it an InputError to run with sizes for which `margin` is negative. `text` completes
  /// "the model needs".
  void assume(const Dim& margin, const std::string& text);
  void assume_equal(const Dim& a, const Dim& b, const std::string& text);

  /// A literal, or with a name, a weight.
  Value constant(Tensor data, std::string name = {});
  Value scalar(double number, DType dtype);
  Value full(const Shape& shape, double number, DType dtype);

  Value apply(ops::Fn fn, const std::vector<Term>& operands);
  Value add(Term a, Term b) { return apply(ops::Fn::add, {a, b}); }
  Value sub(Term a, Term b) { return apply(ops::Fn::sub, {a, b}); }
  Value mul(Term a, Term b) { return apply(ops::Fn::mul, {a, b}); }
  Value div(Term a, Term b) { return apply(ops::Fn::div, {a, b}); }
  Value min(Term a, Term b) { return apply(ops::Fn::min, {a, b}); }
  Value max(Term a, Term b) { return apply(ops::Fn::max, {a, b}); }
  Value equal(Term a, Term b) { return apply(ops::Fn::equal, {a, b}); }
  Value less(Term a, Term b) { return apply(ops::Fn::less, {a, b}); }
  Value select(Value condition, Term a, Term b) {
    return apply(ops::Fn::select, {condition, a, b});
  }
  Value cast(Value x, DType to);
  /// `x` in the type that arithmetic on it is done in.
  Value widen(Value x) { return cast(x, compute_type(dtype(x))); }

  Value reshape(Value x, const Shape& to);
  Value unsqueeze(Value x, std::int64_t axis);
  /// Drops axes of size 1.
  Value squeeze(Value x, const Ints& axes);
  Value transpose(Value x, const Ints& axes);
  Value swap_axes(Value x, std::int64_t a, std::int64_t b);
  Value slice(Value x, std::int64_t axis, const Dim& start, const Dim& count,
              std::int64_t step = 1);
  Value broadcast(Value x, const Shape& to);
  Value concat(const Values& pieces, std::int64_t axis);
  Value reduce(ops::Reduction kind, Value x, const Ints& axes, bool keep_axes = true);

 private:
  Graph& graph_;
};

}  // namespace tensorkiln
