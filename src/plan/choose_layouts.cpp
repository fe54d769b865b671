#include "ops/composite.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/product.h"
#include "ops/reduce.h"
#include "plan/storage.h"
#include "plan/value_ranges.h"

namespace tensorkiln {
namespace {

using Wishes = std::vector<std::optional<AxisOrder>>;

/// The order in which products want their inputs, carried back to whatever is free to provide it.
Wishes find_wishes(const Graph& graph) {
  Wishes wishes(graph.value_count());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const int rank = graph.type(node->output()).rank();
    std::optional<AxisOrder> wish = wishes[node->output().id];
    if (node->op.is<ops::Conv>()) {
      wish = channels_last(rank);
    } else if (node->op.is<ops::MatMul>()) {
      wish = row_major(rank);
    } else if (const auto* transpose = node->op.as<ops::Transpose>();
               transpose != nullptr && wish) {
      wish = pick(transpose->axes, *wish);
    } else if (node->op.is<ops::Reshape>() && wish) {
      const Shape& from = graph.type(node->inputs[0]).shape;
      const Shape& to = graph.type(node->output()).shape;
      const auto layout = ops::Reshape{from}.view(to, {dense_strides(to, *wish)});
      wish = layout ? std::optional(order_of(from, layout->strides)) : std::nullopt;
    } else if (node->op.is<ops::Attention>() || node->op.is<ops::Reduce>() ||
               (node->op.is<ops::Pool>() && wish != channels_last(rank))) {
      wish.reset();  // These write any order, whichever they read.
    }
    for (const Value input : node->inputs) {
      if (wish && !wishes[input.id] && graph.type(input).rank() == std::ssize(*wish)) {
        wishes[input.id] = wish;
      }
    }
  }
  return wishes;
}

/// By value id, the output whose memory can hold it: the value itself, or a reshape of it.
std::vector<int> find_outputs(const Graph& graph) {
  std::vector<int> outputs(graph.value_count(), -1);
  for (int index = 0; index < std::ssize(graph.outputs); ++index) {
    Value value = graph.outputs[index].value;
    while (graph.producer(value) != nullptr && graph.producer(value)->op.is<ops::Reshape>()) {
      value = graph.producer(value)->inputs[0];
    }
    if (outputs[value.id] < 0) outputs[value.id] = index;
  }
  return outputs;
}

std::optional<Layout> view_of(const Graph& graph, const Node& node, const AxisOrder& order) {
  const Shape& shape = graph.type(node.inputs[0]).shape;
  return node.op.view(shape, {dense_strides(shape, order)});
}

/// The order that costs the node least: its own, or that of its first full operand.
AxisOrder natural_order(const Graph& graph, const Node& node,
                        const std::vector<AxisOrder>& orders) {
  const Type& type = graph.type(node.output());
  if (node.op.is<ops::Conv>()) return channels_last(type.rank());
  if (node.op.is<ops::MatMul>()) return row_major(type.rank());
  if (node.op.is_view()) {
    const auto layout = view_of(graph, node, orders[node.inputs[0].id]);
    return layout ? order_of(type.shape, layout->strides) : row_major(type.rank());
  }
  for (const Value input : node.inputs) {
    const Type& operand = graph.type(input);
    const bool is_full = !node.op.is<ops::Elementwise>() || operand.shape == type.shape;
    if (is_full && operand.rank() == type.rank() && !graph.is_constant(input)) {
      return orders[input.id];
    }
  }
  return row_major(type.rank());
}

}  // namespace

DType storage_type(const Graph& graph, const Node& node, const Abilities& abilities) {
  const DType dtype = graph.type(node.output()).dtype;
  const DType precision = node.provenance.precision;
  return dtype == DType::float32 && abilities.half_precision && is_half(precision) ? precision
                                                                                   : dtype;
}

Storages choose_layouts(const Graph& graph, const std::vector<Group>& groups,
                        const Abilities& abilities) {
  const Wishes wishes = find_wishes(graph);
  const std::vector<int> outputs = find_outputs(graph);
  const std::vector<bool> full_range = find_full_range_values(graph, groups);
  std::vector<const Group*> group_of(graph.value_count());
  for (const Group& group : groups) group_of[group.result().id] = &group;
  std::vector<const Node*> reshape_of(graph.value_count());
  for (const Node& node : graph.nodes()) {
    if (node.op.is<ops::Reshape>()) reshape_of[node.inputs[0].id] = &node;
  }

  std::vector<AxisOrder> orders(graph.value_count());
  for (Value value{0}; value.id < graph.value_count(); ++value.id) {
    orders[value.id] = row_major(graph.type(value).rank());
  }
  Storages storages(graph.value_count());
  for (const Node& node : graph.nodes()) {
    if (graph.is_constant(node)) continue;
    const int id = node.output().id;
    const Group* group = group_of[id];
    const bool is_stored = group != nullptr || node.op.is<ops::Concat>();
    if (is_stored && outputs[id] >= 0) {
      storages[id] = Storage{graph.type(node.output()).dtype, orders[id], outputs[id]};
      continue;
    }
    const Node& main = group != nullptr && group->anchor != nullptr ? *group->anchor : node;
    AxisOrder order = natural_order(graph, main, orders);
    if (is_stored && !ops::is_product(main.op)) {
      if (reshape_of[id] != nullptr && !view_of(graph, *reshape_of[id], order)) order = orders[id];
      order = wishes[id].value_or(order);
    }
    orders[id] = order;
    if (!is_stored) continue;
    storages[id] = Storage{
        full_range[id] ? graph.type(node.output()).dtype : storage_type(graph, node, abilities),
        order};
  }
  return storages;
}

std::string to_text(const Storages& storages) {
  std::vector<std::string> lines;
  for (int id = 0; id < std::ssize(storages); ++id) {
    const std::optional<Storage>& storage = storages[id];
    if (!storage) continue;
    lines.push_back(fmt::format("%{}: {}, axes {}", id, storage->dtype, storage->order));
    if (storage->whole) lines.back() += fmt::format(", inside %{}", storage->whole->id);
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace tensorkiln
