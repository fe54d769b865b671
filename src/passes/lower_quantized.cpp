#include <cmath>
#include <utility>

#include "ops/matmul.h"
#include "ops/quantize.h"
#include "passes/passes.h"
#include "passes/quantization.h"

namespace tensorkiln {

std::optional<Grid> find_grid(const Graph& graph, const Node& node) {
  std::vector<double> numbers;
  for (std::size_t i = 1; i < node.inputs.size(); ++i) {
    const Tensor* data = graph.data(node.inputs[i]);
    if (data == nullptr || data->rank() != 0) return std::nullopt;
    numbers.push_back(data->item());
  }
  if (!std::isnormal(static_cast<float>(numbers[0])) || numbers[0] < 0) return std::nullopt;
  return Grid{numbers[0], numbers.size() > 1 ? numbers[1] : 0};
}

Value scale_constant(Builder& builder, double scale) {
  return builder.constant(Tensor::scalar(DType::float32, scale), "scale");
}

Value apply_to_integers(Builder& builder, const Op& op, const Values& integers) {
  const DType precision = std::exchange(builder.provenance.precision, DType::int8);
  const Value result = builder.emit(op, map(integers, [&](Value q) {
                                      const Value read = builder.cast(q, DType::float32);
                                      const Tensor* data = builder.graph().data(q);
                                      if (data != nullptr) builder.graph().set_data(read, *data);
                                      return read;
                                    }));
  builder.provenance.precision = precision;
  return result;
}

Graph lower_quantized(Graph graph, const Log& log) {
  bool has_work = false;
  for (const Node& node : graph.nodes()) {
    TK_RULE(node.provenance.precision != DType::int8, "%{} has precision int8", node.output().id);
    has_work |= node.op.is<ops::Quantize>() || node.op.is<ops::Dequantize>() ||
                (node.op.is<ops::MatMul>() && graph.type(node.output()).dtype == DType::int8);
  }
  if (!has_work) return graph;
  for (Label& label : graph.labels) {
    const Node* node = graph.producer(label.value);
    if (node != nullptr && node->op.is<ops::Dequantize>()) label.value = node->inputs[0];
  }
  const std::vector<Pass> passes{
      {"sign_quantized", sign_quantized},
      {"fold_constants", fold_constants},
      {"sink_dequantize", sink_dequantize},
      {"remove_dead_code", remove_dead_code},
      {"fold_constants", fold_constants},
      {"multiply_integers", multiply_integers},
      {"spell_dequantize", spell_dequantize},
      {"remove_dead_code", remove_dead_code},  // The next pass goes by the number of uses.
      {"spell_quantize", spell_quantize},
      {"remove_dead_code", remove_dead_code},
      {"fold_constants", fold_constants},
  };
  return run_passes(std::move(graph), passes, log);
}

}  // namespace tensorkiln
