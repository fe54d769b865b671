#include "ops/quantize.h"
#include "passes/quantization.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

Value spell(Builder& b, const Node& node) {
  Value x = b.cast(node.inputs[0], DType::float32);
  if (node.inputs.size() == 3) x = b.sub(x, b.cast(node.inputs[2], DType::float32));
  const std::optional<Grid> grid = find_grid(b.graph(), node);
  return b.mul(x, grid ? scale_constant(b, grid->scale) : node.inputs[1]);
}

}  // namespace

Graph spell_dequantize(const Graph& graph) {
  std::map<Value, Node> spelled;
  return rewrite_computation(
      graph, [&](Rewriter& builder, const Node& node) -> std::optional<Value> {
        if (node.op.is<ops::Dequantize>()) {
          const Value result = spell(builder, node);
          if (!builder.graph().is_constant(result)) spelled.emplace(result, node);
          return result;
        }
        if (!node.op.is<ops::Elementwise>()) return std::nullopt;
        return builder.emit(node.op, map(node.inputs, [&](Value x) {
                              return spelled.contains(x) ? spell(builder, spelled.at(x)) : x;
                            }));
      });
}

}  // namespace tensorkiln
