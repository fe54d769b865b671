#include "plan/value_ranges.h"

#include "ir/magnitudes.h"
#include "ops/composite.h"
#include "ops/gather.h"
#include "ops/lines.h"
#include "ops/movement.h"
#include "ops/product.h"
#include "ops/suppress.h"

namespace tensorkiln {
namespace {

using ops::Fn;

enum class Range : std::uint8_t {
  gate,        ///< Small whatever the input is, as a sigmoid's result.
  activation,  ///< As large as the results of the network's layers.
  unknown,     ///< It carries one of the caller's float32 inputs, which may be a mask.
  huge,        ///< It may leave the half range when its operands do not.
};

Range range_of_function(const Graph& graph, const Node& node, const std::vector<Range>& ranges) {
  const auto range = [&](Value value) { return ranges[value.id]; };
  const auto is_open = [&](Value value) { return range(value) > Range::gate; };
  const Range widest =
      range(*std::max_element(node.inputs.begin(), node.inputs.end(),
                              [&](Value a, Value b) { return range(a) < range(b); }));
  const Node* first = graph.producer(node.inputs[0]);
  switch (node.op.as<ops::Elementwise>()->fn) {
    case Fn::sigmoid:
    case Fn::tanh:
    case Fn::erf:
    case Fn::sin:
    case Fn::cos: return Range::gate;
    case Fn::log:
    case Fn::log1p: return Range::activation;
    case Fn::exp:
    case Fn::pow:
    case Fn::sinh:
    case Fn::cosh: return Range::huge;
    case Fn::mul: return all_of(node.inputs, is_open) ? Range::huge : widest;
    case Fn::min: {
      const bool clamps = first != nullptr && is_function(first->op, Fn::max) &&
                          !is_open(first->inputs[1]) && !is_open(node.inputs[1]);
      return clamps ? Range::gate : widest;
    }
    default: return widest;
  }
}

std::vector<Range> find_ranges(const Graph& graph) {
  constexpr double kLargestHalf = 65504;
  std::vector<Range> ranges(graph.value_count(), Range::gate);
  for (const Port& input : graph.inputs()) {
    const DType dtype = graph.type(input.value).dtype;
    ranges[input.value.id] = is_half(dtype) ? Range::activation : Range::unknown;
  }
  for (const Node& node : graph.nodes()) {
    if (graph.is_constant(node)) continue;
    Range range = Range::activation;
    for (const Value input : node.inputs) {
      const DType dtype = graph.type(input).dtype;
      const Tensor* data = ops::is_product(node.op) ? nullptr : graph.data(input);
      const bool is_index = !is_float(dtype) && !is_function(node.op, Fn::cast);
      if (is_index || dtype == DType::boolean) continue;
      if (!is_float(dtype) && size_of(dtype) > 1) ranges[input.id] = Range::huge;
      if (data != nullptr && magnitudes_of(*data).largest_finite > kLargestHalf)
        ranges[input.id] = Range::huge;
      range = std::max(range, ranges[input.id]);
    }
    if (node.op.is<ops::Scan>()) range = Range::huge;
    const auto* normalize = node.op.as<ops::Normalize>();
    if (ops::is_product(node.op) || node.op.is<ops::Attention>()) range = Range::activation;
    if (normalize != nullptr && normalize->kind != ops::Normalization::log_softmax)
      range = Range::activation;
    if (node.op.is<ops::Elementwise>()) range = range_of_function(graph, node, ranges);
    if (node.op.is_view()) range = ranges[node.inputs[0].id];
    if (graph.type(node.output()).dtype == DType::boolean) range = Range::gate;
    for (const Value output : node.outputs) ranges[output.id] = range;
  }
  return ranges;
}

/// What reads a value, directly or after it has only been moved.
struct Readers {
  bool reduction = false;
  bool only_products = true;
};

std::vector<Readers> find_readers(const Graph& graph) {
  std::vector<Readers> readers(graph.value_count());
  for (const Port& output : graph.outputs) readers[output.value.id].only_products = false;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const bool attends = node->op.is<ops::Attention>();
    const bool moves = node->op.is_view() || node->op.is<ops::Pad>() || node->op.is<ops::Concat>();
    const bool reduces = node->op.is<ops::Reduce>() || node->op.is<ops::Normalize>() ||
                         node->op.is<ops::Scan>() || node->op.is<ops::Sort>();
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      const bool is_mask = attends && i == 3;
      const Readers own =
          moves ? readers[node->output().id]
                : Readers{reduces || is_mask, ops::is_product(node->op) || (attends && !is_mask)};
      readers[node->inputs[i].id].reduction |= own.reduction;
      readers[node->inputs[i].id].only_products &= own.only_products;
    }
  }
  return readers;
}

/// What a softmax reads, whole or spelled out as `x - max(x)`, and what a log-softmax gives. Only
/// the differences of such numbers count, so nothing keeps them small.
std::vector<bool> find_logits(const Graph& graph) {
  std::vector<bool> found(graph.value_count());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const auto* normalize = node->op.as<ops::Normalize>();
    const auto kind = normalize != nullptr ? normalize->kind : ops::Normalization::standard;
    const Node* shift = is_function(node->op, Fn::sub) ? graph.producer(node->inputs[1]) : nullptr;
    const auto* reduce = shift != nullptr ? shift->op.as<ops::Reduce>() : nullptr;
    const bool is_shift = reduce != nullptr && reduce->kind == ops::Reduction::max;
    const int id = node->output().id;
    if (is_shift || kind == ops::Normalization::log_softmax) found[id] = true;
    if (is_shift || kind != ops::Normalization::standard || (node->op.is_view() && found[id])) {
      found[node->inputs[0].id] = true;
    }
  }
  return found;
}

/// What boxes are computed from on their way to suppression. Detectors shift each class's boxes far
/// apart, where a half type has no digits left for them. The same goes for what becomes float64, as
/// the places at which an image is sampled do.
std::vector<bool> find_coordinates(const Graph& graph) {
  std::vector<bool> found(graph.value_count());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const Op& op = node->op;
    const bool widens =
        is_function(op, Fn::cast) && graph.type(node->output()).dtype == DType::float64;
    if (op.is<ops::Suppress>() || widens) found[node->inputs[0].id] = true;
    const bool passes_on =
        op.is_view() || op.is<ops::Gather>() || op.is<ops::Concat>() || op.is<ops::Elementwise>();
    if (!passes_on || !found[node->output().id]) continue;
    for (const Value input : node->inputs) found[input.id] = true;
  }
  return found;
}

}  // namespace

std::vector<bool> find_full_range_values(const Graph& graph, const std::vector<Group>& groups) {
  const std::vector<Range> ranges = find_ranges(graph);
  const std::vector<Readers> readers = find_readers(graph);
  const std::vector<bool> logits = find_logits(graph);
  std::vector<bool> full = find_coordinates(graph);
  for (int id = 0; id < graph.value_count(); ++id) {
    // A product would round it anyway.
    full[id] = full[id] || logits[id] ||
               (ranges[id] == Range::huge && !readers[id].only_products) ||
               (ranges[id] == Range::unknown && readers[id].reduction);
  }
  // Statistics and what they are taken of also need the digits: a rounded maximum equals no
  // element.
  for (const Group& group : groups) {
    const int id = group.result().id;
    const bool is_statistic = group.anchor != nullptr && group.anchor->op.is<ops::Reduce>();
    if (is_statistic ? !readers[id].only_products
                     : group.anchor == nullptr && readers[id].reduction) {
      full[id] = true;
    }
  }
  return full;
}

}  // namespace tensorkiln
