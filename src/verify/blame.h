#pragma once

#include "verify/piece.h"
#include "verify/verify.h"

namespace tensorkiln::verification {

/// A graph's labels, with what the reference has for them. Each output is a label too.
class LabelledGraph {
 public:
  LabelledGraph(const Graph& graph, const Tensors& inputs, const NamedValues& values);

  static std::string output_label(std::size_t index);

  const Graph& graph() const { return graph_; }
  /// Those that the reference has, in order, and then the outputs.
  const std::vector<Label>& labels() const { return labels_; }
  const Label* find(const std::string& name) const;
  const Tensor& expected(const Label& label) const { return values_.at(label.name); }
  Origin origin(std::int64_t id) const { return id < 0 ? Origin() : graph_.origins[id]; }

  /// What computes the label's value from the inputs and from the earlier labels that `starts`
  /// takes.
  Piece piece(const Label& label, const std::function<bool(const Label&)>& starts) const;

 private:
  const Graph& graph_;
  const NamedValues& values_;
  std::vector<Label> labels_;
  std::map<std::string, std::size_t> places_;
  std::multimap<Value, std::size_t> places_of_value_;
  std::map<Value, Tensor> inputs_;
  Bindings bindings_;
};

/// A value of the engine that is wrong although its kernels started from the right ones.
struct Fault {
  const Label& label;  ///< The source's.
  const Piece& source;
  const Piece& optimised;
  const Tensor& actual;
  double error;
  double tolerance;
};

struct Verdict {
  Divergence divergence;
  /// The smallest piece that shows it, and what that should give.
  Piece piece;
  Tensor expected;
  /// For a piece of the source, the precision in which it fails.
  std::optional<DType> precision = {};
};

/// Reruns the calls of the faulty piece one at a time, to find which is wrong and why.
Verdict blame(const CompiledModel& engine, const LabelledGraph& source, const Reference& reference,
              const Fault& fault);

/// Writes the piece as an engine, as ONNX and as text, with its inputs and its right result. Gives
/// false if it cannot stand alone.
bool write_reproducer(const std::filesystem::path& folder, const CompiledModel& engine,
                      const Verdict& verdict);

}  // namespace tensorkiln::verification
