#include <cmath>

#include "ir/elements.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

bool is_product(const Node& node) { return node.op.is<ops::Conv>() || node.op.is<ops::MatMul>(); }

bool overflows_float16(const Tensor& tensor) {
  constexpr float kRoundsToInfinity = 65520;
  bool overflows = false;
  std::array<float, kRunLength> values;
  for_each_run({tensor}, [&](std::span<const Run> runs, std::int64_t count) {
    load(runs[0], count, values.data());
    for (std::int64_t i = 0; i < count; ++i) overflows |= std::abs(values[i]) >= kRoundsToInfinity;
  });
  return overflows;
}

}  // namespace

Graph narrow_weights(const Graph& graph) {
  Graph result = rewrite_computation(graph, [](Rewriter& builder, const Node& node) {
    const auto too_large = [&](Value input) {
      const Tensor* data = builder.graph().data(input);
      return data != nullptr && overflows_float16(*data);
    };
    if (is_product(node) && node.provenance.precision == DType::float16 &&
        any_of(node.inputs, too_large)) {
      builder.provenance.precision = DType::float32;
    }
    return std::nullopt;
  });

  // The one half type in which every reader wants a value; float32 if there is none.
  std::vector<std::optional<DType>> wanted(result.value_count());
  const auto want = [&](Value value, DType dtype) {
    std::optional<DType>& slot = wanted[value.id];
    slot = !slot || slot == dtype ? dtype : DType::float32;
  };
  for (const Port& output : result.outputs) want(output.value, DType::float32);
  for (const Node& node : result.nodes()) {
    if (result.is_constant(node)) continue;
    for (const Value input : node.inputs) {
      want(input, is_product(node) ? node.provenance.precision : DType::float32);
    }
  }
  for (Value value{0}; value.id < result.value_count(); ++value.id) {
    const Tensor* data = result.data(value);
    const DType dtype = wanted[value.id].value_or(DType::float32);
    if (data != nullptr && data->dtype == DType::float32 && is_half(dtype)) {
      result.set_data(value, data->clone(dtype));
    }
  }
  return result;
}

}  // namespace tensorkiln
