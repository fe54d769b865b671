#include "ir/magnitudes.h"
#include "ops/product.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

/// Whether the largest element would overflow, or all would lose digits as subnormal numbers.
bool misfits_float16(const Tensor& tensor) {
  constexpr double kRoundsToInfinity = 65520;
  constexpr double kSmallestNormal = 0x1p-14;
  if (tensor.dtype == DType::float16) return false;
  const double largest = magnitudes_of(tensor).largest_finite;
  return largest >= kRoundsToInfinity || (largest > 0 && largest < kSmallestNormal);
}

bool is_cast_from_int8(const Graph& graph, Value value) {
  const Node& node = *graph.producer(value);
  return is_function(node.op, ops::Fn::cast) && graph.type(node.inputs[0]).dtype == DType::int8;
}

}  // namespace

Graph narrow_weights(const Graph& graph) {
  Graph result = rewrite_computation(graph, [](Rewriter& builder, const Node& node) {
    const auto misfits = [&](Value input) {
      const Tensor* data = builder.graph().data(input);
      return data != nullptr && misfits_float16(*data);
    };
    if (ops::is_product(node.op) && node.provenance.precision == DType::float16 &&
        any_of(node.inputs, misfits)) {
      builder.provenance.precision = DType::float32;
    }
    return std::nullopt;
  });

  // The one narrow type in which every reader wants a value; float32 if there is none.
  std::vector<std::optional<DType>> wanted(result.value_count());
  const auto want = [&](Value value, DType dtype) {
    std::optional<DType>& slot = wanted[value.id];
    slot = !slot || slot == dtype ? dtype : DType::float32;
  };
  for (const Port& output : result.outputs) want(output.value, DType::float32);
  for (const Node& node : result.nodes()) {
    if (result.is_constant(node)) continue;
    for (const Value input : node.inputs) {
      want(input, ops::is_product(node.op) ? node.provenance.precision : DType::float32);
    }
  }
  for (Value value{0}; value.id < result.value_count(); ++value.id) {
    const Tensor* data = result.data(value);
    const DType dtype = wanted[value.id].value_or(DType::float32);
    if (data != nullptr && data->dtype == DType::float32 &&
        (is_half(dtype) || (dtype == DType::int8 && is_cast_from_int8(result, value)))) {
      result.set_data(value, data->clone(dtype));
    }
  }
  return result;
}

}  // namespace tensorkiln
