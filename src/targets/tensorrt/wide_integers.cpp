#include "targets/tensorrt/wide_integers.h"

#include <vector>

#include "ops/elementwise.h"
#include "ops/scatter.h"

namespace tensorkiln::tensorrt {
namespace {

/// Without the indices, whose size does not pass to the result.
Values numbers_read(const Node& node) {
  if (node.op.is<ops::Gather>()) return {node.inputs.front()};
  if (node.op.is<ops::Scatter>()) return {node.inputs.front(), node.inputs.back()};
  return node.inputs;
}

}  // namespace

std::set<const Node*> find_wide_arithmetic(const Graph& model) {
  const auto is_long = [&](Value x) { return model.type(x).dtype == DType::int64; };
  std::vector<bool> is_wide(model.value_count());
  for (const Port& input : model.inputs()) is_wide[input.value.id] = is_long(input.value);
  const auto count_wide = [&](const Node& node) {
    return std::ranges::count_if(numbers_read(node), [&](Value x) { return is_wide[x.id]; });
  };
  for (const Node& node : model.nodes()) {
    if (model.is_constant(node)) continue;
    const bool truncates =
        is_function(node.op, ops::Fn::cast) && is_float(model.type(node.inputs[0]).dtype);
    for (const Value result : node.outputs) {
      is_wide[result.id] =
          is_long(result) && (truncates || node.op.is_barrier() || count_wide(node) > 0);
    }
  }

  // Backwards from where all the bits show.
  std::vector<bool> shows(model.value_count());
  for (const Port& output : model.outputs) shows[output.value.id] = true;
  std::set<const Node*> nodes;
  for (auto node = model.nodes().rbegin(); node != model.nodes().rend(); ++node) {
    const auto* function = node->op.as<ops::Elementwise>();
    const bool wraps = is_function(node->op, ops::Fn::cast) && !is_float(function->dtype) &&
                       function->dtype != DType::boolean;
    const bool divides = is_function(node->op, ops::Fn::div) || is_function(node->op, ops::Fn::rem);
    const std::int64_t operands = count_wide(*node);
    if (any_of(node->outputs, [&](Value x) { return is_wide[x.id] && shows[x.id]; }) ||
        (function != nullptr && operands > 1) || ((wraps || divides) && operands > 0)) {
      nodes.insert(&*node);
      for (const Value operand : numbers_read(*node)) shows[operand.id] = true;
    }
  }
  return nodes;
}

std::vector<const Node*> find_casts_of_wide_inputs(const Graph& model) {
  std::vector<bool> is_wide(model.value_count());
  const auto note = [&](Value x) { is_wide[x.id] = model.type(x).dtype == DType::int64; };
  for (const Port& input : model.inputs()) note(input.value);
  std::vector<const Node*> casts;
  for (const Node& node : model.nodes()) {
    if (!any_of(numbers_read(node), [&](Value x) { return bool{is_wide[x.id]}; })) continue;
    for (const Value result : node.outputs) note(result);
    if (is_function(node.op, ops::Fn::cast) && is_float(model.type(node.output()).dtype)) {
      casts.push_back(&node);
    }
  }
  return casts;
}

}  // namespace tensorkiln::tensorrt
