#include "passes/folding_cost.h"

#include "ops/composite.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/suppress.h"

namespace tensorkiln {
namespace {

// Each limit has a share for any model, and one that grows with the bytes of its weights.
constexpr double kFoldedBytes = 0x1p31;
constexpr double kFoldedBytesPerStored = 16;
constexpr double kFoldingSteps = 0x1p33;
constexpr double kFoldingStepsPerStored = 1024;

double count_of(const Shape& shape) {
  double count = 1;
  for (const Dim& size : shape) count *= static_cast<double>(size.value());
  return count;
}

/// About how many elements the reference evaluation visits.
double folding_steps(const Graph& graph, const Node& node) {
  const auto shape = [&](int input) -> const Shape& {
    return graph.type(node.inputs[input]).shape;
  };
  const double results = count_of(graph.type(node.output()).shape);
  double steps = results;
  for (const Value input : node.inputs) steps += count_of(graph.type(input).shape);
  if (node.op.is<ops::MatMul>()) steps += results * count_of({shape(0).back()});
  if (node.op.is<ops::Conv>()) steps += results * count_of({shape(1).begin() + 1, shape(1).end()});
  if (node.op.is<ops::Attention>())
    steps += (results + count_of(shape(0))) * count_of({shape(1)[2]});
  if (node.op.is<ops::Suppress>()) steps += results * count_of({shape(0)[1]});
  if (const auto* pool = node.op.as<ops::Pool>()) {
    steps += results * std::min(count_of(to_shape(pool->window.size)), count_of(shape(0)));
  }
  return steps;
}

}  // namespace

void check_folding_cost(const Graph& graph, const std::vector<const Node*>& nodes,
                        std::vector<int> readers) {
  double stored = 0;
  for (Value value{0}; value.id < graph.value_count(); ++value.id) {
    if (const Tensor* data = graph.data(value)) stored += static_cast<double>(data->span_bytes());
  }
  const double most_bytes = kFoldedBytes + kFoldedBytesPerStored * stored;
  const double most_steps = kFoldingSteps + kFoldingStepsPerStored * stored;

  std::vector<double> made(graph.value_count());
  double bytes = 0;
  double steps = 0;
  for (const Node* node : nodes) {
    const Type& type = graph.type(node->output());
    // A view shares the memory of its operand, and keeps it. Only a reshape may have to copy.
    const bool shares = node->op.is_view() && !node->op.is<ops::Reshape>();
    if (shares) {
      if (readers[node->inputs[0].id]-- == 1)
        std::swap(made[node->output().id], made[node->inputs[0].id]);
      continue;
    }
    bytes += made[node->output().id] =
        count_of(type.shape) * static_cast<double>(bytes_of(type.dtype));
    steps += folding_steps(graph, *node);
    const auto place = [&] {
      const int origin = node->provenance.origin;
      return origin < 0 ? ""
                        : fmt::format("\n  {} at {}", graph.origins[origin].call,
                                      graph.origins[origin].place());
    };
    TK_REQUIRE(UnsupportedError, bytes <= most_bytes,
               "the constants that the model computes come to {:.0f} bytes at {}, and the limit "
               "for its {:.0f} bytes of weights is {:.0f}{}",
               bytes, type.text(), stored, most_bytes, place());
    TK_REQUIRE(UnsupportedError, steps <= most_steps,
               "the constants that the model computes take {:.0f} steps up to {}, and the limit "
               "for its {:.0f} bytes of weights is {:.0f}{}",
               steps, type.text(), stored, most_steps, place());
    for (const Value input : node->inputs) {
      if (--readers[input.id] == 0) bytes -= made[input.id];
    }
  }
}

}  // namespace tensorkiln
