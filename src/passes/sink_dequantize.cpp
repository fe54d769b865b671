#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "passes/quantization.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

/// The node's work on integers, where all of its operands have the same grid.
std::optional<Value> move_integers(Rewriter& builder, const Node& node, const Values& integers,
                                   const Grid& grid) {
  if (node.op.is_view() || node.op.is<ops::Concat>()) return builder.emit(node.op, integers);
  if (const auto* pad = node.op.as<ops::Pad>(); pad != nullptr && pad->fill == 0) {
    return builder.emit(ops::Pad{pad->before, pad->after, grid.zero}, integers);
  }
  const auto* pool = node.op.as<ops::Pool>();
  if (pool == nullptr || pool->kind != ops::Pooling::max) return std::nullopt;
  return builder.cast(apply_to_integers(builder, node.op, integers), DType::int8);
}

std::optional<Value> sink(Rewriter& builder, const Node& node) {
  const Graph& graph = builder.graph();
  if (node.inputs.empty()) return std::nullopt;
  const Node* first = builder.made_by<ops::Dequantize>(node.inputs[0]);
  if (first == nullptr) return std::nullopt;
  const std::optional<Grid> grid = find_grid(graph, *first);
  if (!grid) {
    // Weights that are quantized by channel often reach a matmul through a transpose.
    if (!node.op.is<ops::Transpose>() || builder.rank(first->inputs[1]) == 0) return std::nullopt;
    return builder.emit(first->op,
                        map(first->inputs, [&](Value x) { return builder.emit(node.op, {x}); }));
  }
  if (node.op.is<ops::Quantize>()) {
    return find_grid(graph, node) == grid ? std::optional(first->inputs[0]) : std::nullopt;
  }
  Values integers;
  for (const Value input : node.inputs) {
    const Node* source = builder.made_by<ops::Dequantize>(input);
    if (source == nullptr || find_grid(graph, *source) != grid) return std::nullopt;
    integers.push_back(source->inputs[0]);
  }
  const std::optional<Value> moved = move_integers(builder, node, integers, *grid);
  if (!moved) return std::nullopt;
  Values inputs = first->inputs;
  inputs[0] = *moved;
  return builder.emit(first->op, inputs);
}

}  // namespace

Graph sink_dequantize(const Graph& graph) { return rewrite_computation(graph, sink); }

}  // namespace tensorkiln
