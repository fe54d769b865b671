#include <set>

#include "ir/magnitudes.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "passes/quantization.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

using ops::Fn;

constexpr double kLargestStep = 127;
/// An image's few channels cannot fill integer instructions, and need their digits the most.
constexpr std::int64_t kFewestChannels = 8;

bool is_layer(const Graph& graph, const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  if ((conv == nullptr && !node.op.is<ops::MatMul>()) || graph.is_constant(node) ||
      node.provenance.precision != DType::int8) {
    return false;
  }
  const Tensor* weights = graph.data(node.inputs[1]);
  if (weights == nullptr || weights->elements() == 0 ||
      graph.type(node.output()).dtype != DType::float32) {
    return false;
  }
  const bool fits = conv == nullptr ? weights->rank() == 2
                                    : conv->groups > 1 || weights->sizes[1] >= kFewestChannels;
  return fits && magnitudes_of(*weights).all_finite;
}

/// Whether quantizing before the node gives the same as quantizing after it.
bool only_moves(const Node& node) {
  const auto* pool = node.op.as<ops::Pool>();
  const auto* pad = node.op.as<ops::Pad>();
  return (node.op.is_view() && !node.op.is<ops::Broadcast>()) || node.op.is<ops::Concat>() ||
         (pool != nullptr && pool->kind == ops::Pooling::max) || (pad != nullptr && pad->fill == 0);
}

/// Decides which operands are read as integers. Nodes are known by their first result.
class Selection {
 public:
  explicit Selection(const Graph& graph)
      : graph_(graph),
        uses_(graph.use_counts()),
        integer_reads_(graph.value_count()),
        leaders_(iota(0, graph.value_count())) {
    for (const Node& node : graph.nodes()) {
      if (is_layer(graph, node)) layers.insert(node.output());
    }
    // Backwards, so that all readers of a value are decided before its producer is.
    std::multimap<Value, std::pair<Value, int>> residuals;
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      if (graph.is_constant(*node)) continue;
      const Value result = node->output();
      // A value that something needs in floating point is stored so, and a sum may as well read it.
      const auto [first, last] = residuals.equal_range(result);
      const bool is_integer = uses_[result.id] > 0 && uses_[result.id] == integer_reads_[result.id];
      for (auto sum = first; is_integer && sum != last; ++sum) {
        operands.insert(sum->second);
        calibrated.insert(result);
      }
      if (layers.contains(result)) {
        read_as_integer(*node, 0);
        calibrated.insert(node->inputs[0]);
      } else if (is_integer && only_moves(*node)) {
        for (int i = 0; i < std::ssize(node->inputs); ++i) {
          read_as_integer(*node, i);
          leaders_[leader(node->inputs[i])] = leader(result);
        }
      } else if (const std::optional<int> side = residual_side(*node)) {
        residuals.insert({node->inputs[*side], {result, *side}});
        ++integer_reads_[node->inputs[*side].id];
      }
    }
  }

  /// The same number for values that must have the same scale.
  std::int64_t leader(Value value) const {
    std::int64_t id = value.id;
    while (leaders_[id] != id) id = leaders_[id];
    return id;
  }

  std::set<Value> layers;
  std::set<std::pair<Value, int>> operands;
  std::set<Value> calibrated;

 private:
  void read_as_integer(const Node& node, int operand) {
    operands.insert({node.output(), operand});
    ++integer_reads_[node.inputs[operand].id];
  }

  /// The quantized convolution that `x` is fused with, if any, or else an id of -1.
  Value convolution_before(Value x) const {
    const Node* node = graph_.producer(x);
    if (node == nullptr || uses_[x.id] != 1 || graph_.is_constant(x)) return {};
    if (node->op.is<ops::Elementwise>()) return convolution_before(node->inputs[0]);
    return node->op.is<ops::Conv>() && layers.contains(x) ? x : Value{};
  }

  /// For a sum that a quantized convolution finishes, the operand that comes from memory.
  std::optional<int> residual_side(const Node& node) const {
    const auto is_full = [&](Value x) {
      return !graph_.is_constant(x) && graph_.type(x) == graph_.type(node.output());
    };
    if (!is_function(node.op, Fn::add) || node.provenance.precision != DType::int8 ||
        graph_.type(node.output()).dtype != DType::float32 || !all_of(node.inputs, is_full)) {
      return std::nullopt;
    }
    const Values before = map(node.inputs, [&](Value x) { return convolution_before(x); });
    return before[0] == before[1] ? std::nullopt : std::optional(before[0] < before[1] ? 0 : 1);
  }

  const Graph& graph_;
  std::vector<int> uses_;
  std::vector<int> integer_reads_;
  Ints leaders_;
};

Value round_trip(Builder& b, Value x, Value scale) {
  return b.emit(ops::Dequantize{}, {b.emit(ops::Quantize{}, {x, scale}), scale});
}

Value quantize_weights(Builder& b, Value weights, std::int64_t filter_axis) {
  Ints others = iota(0, b.rank(weights));
  std::erase(others, filter_axis);
  const Value largest = b.reduce(ops::Reduction::max, b.apply(Fn::abs, {weights}), others);
  // Batch norms leave dead filters with weights near 0, and a scale must be a normal number.
  constexpr double kSmallestScale = 0x1p-60;
  return round_trip(b, weights, b.max(b.div(largest, kLargestStep), kSmallestScale));
}

}  // namespace

Values find_values_to_calibrate(const Graph& graph) {
  const std::set<Value> values = Selection(graph).calibrated;
  return {values.begin(), values.end()};
}

Graph quantize_layers(const Graph& graph, const std::map<Value, double>& limits) {
  const Selection selection(graph);
  std::map<std::int64_t, double> shared_limits;
  for (const Value value : selection.calibrated) {
    double& limit = shared_limits[selection.leader(value)];
    limit = std::max(limit, limits.at(value));
  }

  std::map<Value, Value> activations;
  std::map<std::pair<Value, bool>, Value> weights;
  Graph result =
      rewrite_computation(graph, [&](Rewriter& builder, const Node& node) -> std::optional<Value> {
        const Node& old = *graph.producer(node.output());
        Values inputs = node.inputs;
        for (int i = 0; i < std::ssize(inputs); ++i) {
          if (!selection.operands.contains({old.output(), i})) continue;
          const auto [entry, is_new] = activations.try_emplace(inputs[i]);
          if (is_new) {
            // The node that makes the value does the quantizing.
            const Node* producer = graph.producer(old.inputs[i]);
            if (producer != nullptr) builder.provenance = producer->provenance;
            const double limit = shared_limits.at(selection.leader(old.inputs[i]));
            const double scale = (limit > 0 ? limit : 1) / kLargestStep;
            entry->second = round_trip(builder, inputs[i], builder.scalar(scale, DType::float32));
            builder.provenance = node.provenance;
          }
          inputs[i] = entry->second;
        }
        if (selection.layers.contains(old.output())) {
          const bool is_conv = node.op.is<ops::Conv>();
          const auto [entry, is_new] = weights.try_emplace({inputs[1], is_conv});
          if (is_new) entry->second = quantize_weights(builder, inputs[1], is_conv ? 0 : 1);
          inputs[1] = entry->second;
        }
        if (inputs == node.inputs) return std::nullopt;
        return builder.emit(node.op, inputs);
      });
  // What the engine keeps of such a value is its integers.
  for (Label& label : result.labels) {
    if (activations.contains(label.value)) label.value = activations.at(label.value);
  }
  return result;
}

Graph replace_int8_precision(const Graph& graph, DType precision) {
  return rewrite(graph, [&](Rewriter& builder, const Node& node) -> std::optional<Value> {
    if (node.provenance.precision == DType::int8) builder.provenance.precision = precision;
    if (node.op.bodies().empty()) return std::nullopt;
    const auto replace = [&](const Graph& body) { return replace_int8_precision(body, precision); };
    return builder.all(builder.emit_all(node.op.with_bodies(replace), node.inputs));
  });
}

}  // namespace tensorkiln
