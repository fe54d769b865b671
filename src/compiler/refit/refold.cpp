#include "compiler/refit/refold.h"

#include <vector>

#include "ir/magnitudes.h"
#include "ops/product.h"
#include "ops/quantize.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "support/parallel.h"

namespace tensorkiln::refit {
namespace {

/// The nodes of the weights that are replaced. Their results' data is dropped.
std::vector<const Node*> drop_stale_data(Graph& graph, const Weights& weights) {
  std::vector<const Node*> replaced;
  std::vector<bool> is_stale(graph.value_count());
  for (const Node& node : graph.nodes()) {
    if (!graph.is_constant(node)) continue;
    const auto* source = node.op.as<Constant>();
    if (source != nullptr && !source->name.empty() && weights.contains(source->name)) {
      const Type given = weights.at(source->name).type();
      TK_REQUIRE(InputError, given == graph.type(node.output()),
                 "the model has another architecture than the engine: '{}' is {}, and was {}",
                 source->name, given.text(), graph.type(node.output()).text());
      replaced.push_back(&node);
    } else if (!any_of(node.inputs, [&](Value input) { return is_stale[input.id]; })) {
      continue;
    }
    for (const Value output : node.outputs) {
      is_stale[output.id] = true;
      graph.set_data(output, std::nullopt);
    }
  }
  return replaced;
}

void expect_ingredients(const Graph& graph) {
  std::vector<bool> is_needed(graph.value_count());
  for (const Port& output : graph.outputs) is_needed[output.value.id] = true;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const auto lacks = [&](Value x) { return is_needed[x.id] && graph.data(x) == nullptr; };
    if (graph.is_constant(*node) && !any_of(node->outputs, lacks)) continue;
    if (const auto* source = node->op.as<Constant>()) {
      fail<InputError>(
          "'{}' is missing, and the engine folded it into other weights; a state_dict() leaves out "
          "plain attributes and buffers that are not persistent, so give the model itself",
          source->name);
    }
    for (const Value input : node->inputs) is_needed[input.id] = true;
  }
}

/// Folding a norm and quantizing were only right for finite numbers.
void expect_finite_layers(const Graph& before, const Graph& after) {
  std::vector<std::pair<const Node*, Value>> operands;
  for (const Node& node : after.nodes()) {
    if (after.is_constant(node) || !(ops::is_product(node.op) || node.op.is<ops::Dequantize>())) {
      continue;
    }
    for (const Value input : node.inputs) {
      if (after.data(input) != nullptr) operands.emplace_back(&node, input);
    }
  }
  run_in_parallel(std::ssize(operands), [&](std::int64_t index) {
    const auto [node, value] = operands[index];
    const Tensor* old = before.data(value);
    if (!is_float(after.data(value)->dtype) || magnitudes_of(*after.data(value)).all_finite ||
        (old != nullptr && !magnitudes_of(*old).all_finite)) {
      return;
    }
    const int origin = node->provenance.origin;
    const std::string layer = origin < 0 ? "a layer"
                              : after.origins[origin].module.empty()
                                  ? after.origins[origin].call
                                  : fmt::format("'{}'", after.origins[origin].module);
    fail<InputError>("the new weights of {} have NaN or infinity, or get them from its norm",
                     layer);
  });
}

/// The Quantize of a symmetric round trip through int8 that ends in this value.
const Node* round_trip_to(const Graph& graph, Value value) {
  const Node* back = graph.producer(value);
  if (back == nullptr || !back->op.is<ops::Dequantize>() || back->inputs.size() != 2)
    return nullptr;
  const Node* there = graph.producer(back->inputs[0]);
  const bool fits = there != nullptr && there->op.is<ops::Quantize>() &&
                    graph.type(there->output()).dtype == DType::int8 && there->inputs.size() == 2 &&
                    there->inputs[1] == back->inputs[1];
  return fits ? there : nullptr;
}

}  // namespace

Graph refold(const Graph& graph, const Weights& weights) {
  Graph result = graph;
  const std::vector<const Node*> replaced = drop_stale_data(result, weights);
  Tensors copies(replaced.size());
  run_in_parallel(std::ssize(replaced), [&](std::int64_t index) {
    const Tensor& given = weights.at(replaced[index]->op.as<Constant>()->name);
    copies[index] = Tensor::empty(given.dtype, given.sizes);
    copy(given, copies[index]);
  });
  for (std::size_t i = 0; i < replaced.size(); ++i) {
    result.set_data(replaced[i]->output(), std::move(copies[i]));
  }
  expect_ingredients(result);
  result = fold_constants(result);
  expect_finite_layers(graph, result);
  return narrow_weights(result);
}

bool is_calibrated(const Graph& graph, const Node& node) {
  return any_of(node.inputs, [&](Value input) {
    return !graph.is_constant(input) && round_trip_to(graph, input) != nullptr;
  });
}

Graph without_calibration(const Graph& graph) {
  return remove_dead_code(
      rewrite(graph, [&](Rewriter& builder, const Node& node) -> std::optional<Value> {
        if (const Node* there = round_trip_to(graph, node.output())) {
          return builder.renamed(there->inputs[0]);
        }
        if (is_calibrated(graph, *graph.producer(node.output()))) {
          builder.provenance.precision = DType::int8;
        }
        return std::nullopt;
      }));
}

}  // namespace tensorkiln::refit
