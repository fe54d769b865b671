#include "plan/planner.h"

#include <map>

#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "plan/formula.h"
#include "plan/memory.h"
#include "plan/split.h"
#include "plan/storage.h"

namespace tensorkiln {
namespace {

/// Whether a product's kernels can walk the input as it lies.
bool suits_product(const Step& step, int index) {
  const Operand& input = step.inputs[index];
  if (step.as<ops::Conv>() != nullptr) {
    if (index == 1) return input.is_dense(channels_last(input.rank()));
    return input.shape[1] == 1 || input.strides[1] == 1;
  }
  const MatrixProduct product = as_matrix_product(step).value();
  const auto matrix = index == 0 ? product.matrix(input) : product.weights(step);
  return matrix && (matrix->column_stride == 1 || matrix->row_stride == 1);
}

/// Turns groups and their storage into buffers and steps, with a copy wherever a value is not
/// where or how its reader needs it.
class Planner {
 public:
  Planner(const Graph& graph, const Abilities& abilities, const Storages& storages)
      : graph_(graph), abilities_(abilities), storages_(storages), operands_(graph.value_count()) {}

  Plan run(const std::vector<Group>& groups) {
    plan_.tuned = graph_.tuned_bindings();
    allocate();
    std::multimap<Value, std::string> labels;
    for (const Label& label : graph_.labels) labels.emplace(label.value, label.name);
    auto group = groups.begin();
    for (const Node& node : graph_.nodes()) {
      if (graph_.is_constant(node)) continue;
      if (is_alias(graph_, node)) add_alias(node);
      if (node.op.is<ops::Concat>()) add_concat(node);
      if (group != groups.end() && &group->last() == &node) add_step(*group++);
      const std::optional<Operand>& result = operands_[node.output().id];
      for (auto [label, end] = labels.equal_range(node.output()); result && label != end; ++label) {
        plan_.landmarks.push_back(
            {label->second, *result, static_cast<int>(plan_.steps.size()), is_alias(graph_, node)});
      }
    }
    for (int index = 0; index < std::ssize(graph_.outputs); ++index) {
      const Operand result = operand_of(graph_.outputs[index].value);
      const Operand port =
          port_operand(output_port(index), graph_.type(graph_.outputs[index].value));
      if (result.buffer != port.buffer) add_copy(result, port, {});
    }
    return std::move(plan_);
  }

 private:
  int output_port(int index) const { return static_cast<int>(graph_.inputs().size()) + index; }

  /// A port's buffer has the port's number.
  static Operand port_operand(int port, const Type& type) {
    return {type.dtype, type.shape, dense_strides(type.shape, row_major(type.rank())), 0, port};
  }

  int add_buffer(Buffer buffer) {
    plan_.buffers.push_back(std::move(buffer));
    return static_cast<int>(plan_.buffers.size()) - 1;
  }

  Operand scratch(DType dtype, const Shape& shape, const AxisOrder& order) {
    const int buffer = add_buffer({Buffer::Kind::scratch, product(shape) * bytes_of(dtype)});
    return {dtype, shape, dense_strides(shape, order), 0, buffer};
  }

  void allocate() {
    const auto add_port = [&](Buffer::Kind kind, const Type& type) {
      const auto port = static_cast<int>(plan_.buffers.size());
      return port_operand(add_buffer({kind, type.elements() * bytes_of(type.dtype), port}), type);
    };
    for (const Port& input : graph_.inputs()) {
      operands_[input.value.id] = add_port(Buffer::Kind::input, graph_.type(input.value));
    }
    for (const Port& output : graph_.outputs) {
      add_port(Buffer::Kind::output, graph_.type(output.value));
    }
    // Backwards, so that a concatenation has its memory before its pieces ask for theirs.
    for (Value value{graph_.value_count() - 1}; value.id >= 0; --value.id) {
      const std::optional<Storage>& storage = storages_[value.id];
      if (!storage) continue;
      if (const std::optional<Value> whole = storage->whole) {
        operands_[value.id] = piece_of(*graph_.producer(*whole), storage->piece);
      } else if (storage->output >= 0) {
        operands_[value.id] = port_operand(output_port(storage->output), graph_.type(value));
      } else {
        operands_[value.id] = scratch(storage->dtype, graph_.type(value).shape, storage->order);
      }
    }
  }

  Operand operand_of(Value value) {
    std::optional<Operand>& operand = operands_[value.id];
    if (!operand) {
      const Tensor* data = graph_.data(value);
      TK_ASSERT(data != nullptr);
      const int buffer = add_buffer({Buffer::Kind::constant, data->span_bytes(), -1, *data});
      operand = Operand{data->dtype, to_shape(data->sizes), to_shape(data->strides), 0, buffer};
    }
    return *operand;
  }

  /// Where an input of a concatenation lies within its result.
  Operand piece_of(const Node& concat, int piece) {
    const std::int64_t axis = concat.op.as<ops::Concat>()->axis;
    Shape& starts = piece_starts_.try_emplace(&concat, Shape{0}).first->second;
    while (std::ssize(starts) <= piece) {
      starts.push_back(starts.back() + graph_.type(concat.inputs[starts.size() - 1]).shape[axis]);
    }
    Operand operand = operand_of(concat.output());
    operand.offset = operand.offset + starts[piece] * operand.strides[axis];
    operand.shape = graph_.type(concat.inputs[piece]).shape;
    return operand;
  }

  static Ints origins_of(const std::vector<const Node*>& nodes) {
    Ints origins;
    for (const Node* node : nodes) {
      const int origin = node != nullptr ? node->provenance.origin : -1;
      if (origin >= 0 && !contains(origins, origin)) origins.push_back(origin);
    }
    return origins;
  }

  void add_copy(const Operand& from, const Operand& to, const Node* cause) {
    if (product(to.shape) == 0) return;
    plan_.steps.push_back(
        {.epilogue = Formula::load(from), .output = to, .origins = origins_of({cause})});
  }

  /// A dense copy of the value, made once however many steps want it.
  Operand rearranged(Value value, DType dtype, const AxisOrder& order, const Node& cause) {
    const auto [entry, is_new] = copies_.try_emplace({value, dtype, order});
    if (is_new) {
      entry->second = scratch(dtype, graph_.type(value).shape, order);
      add_copy(operand_of(value), entry->second, &cause);
    }
    return entry->second;
  }

  void add_alias(const Node& node) {
    Operand operand = operand_of(node.inputs[0]);
    const auto view = [&] {
      return node.op.view(operand.shape, {operand.strides, operand.offset});
    };
    if (node.op.is_view()) {
      if (!view())
        operand = rearranged(node.inputs[0], operand.dtype, row_major(operand.rank()), node);
      const Layout layout = view().value();
      operand = {operand.dtype, graph_.type(node.output()).shape, layout.strides, layout.offset,
                 operand.buffer};
    }
    operands_[node.output().id] = operand;
    if (node.provenance.origin >= 0) plan_.free_origins.push_back(node.provenance.origin);
  }

  void add_concat(const Node& node) {
    for (int piece = 0; piece < std::ssize(node.inputs); ++piece) {
      const std::optional<Storage>& storage = storages_[node.inputs[piece].id];
      if (storage && storage->whole == node.output() && storage->piece == piece) continue;
      add_copy(operand_of(node.inputs[piece]), piece_of(node, piece), &node);
    }
    if (node.provenance.origin >= 0) plan_.free_origins.push_back(node.provenance.origin);
  }

  void add_step(const Group& group) {
    const auto read = [&](Value value) { return operand_of(value); };
    Step step{.output = operand_of(group.result())};
    std::optional<Value> subject;
    if (const Node* anchor = group.anchor) {
      Values inputs = anchor->inputs;
      inputs[0] = group.source;
      subject = anchor->output();
      step.op = anchor->op;
      step.inputs = map(inputs, read);
      step.precision = anchor->provenance.precision == DType::int8
                           ? DType::int8
                           : storage_type(graph_, *anchor, abilities_);
      step.allowed_precision = anchor->provenance.precision;
      step.prologue = make_formula(graph_, group.prologue, group.source, step.precision, read);
      const bool is_conv = anchor->op.is<ops::Conv>();
      for (int i = 0; i < 2 && step.is_product(); ++i) {
        const Operand& input = step.inputs[i];
        // Kernels pack constant weights ahead of time, so a part that varies by shape is copied
        // out.
        const bool are_weights = i == 1 && plan_.is_constant(input);
        if (are_weights
                ? is_static(input.shape) && is_static(input.strides) && input.offset.is_static()
                : input.dtype == step.precision && suits_product(step, i)) {
          continue;
        }
        const AxisOrder order = is_conv ? channels_last(input.rank()) : row_major(input.rank());
        step.inputs[i] = rearranged(inputs[i], step.precision, order, *anchor);
      }
    }
    step.epilogue = make_formula(graph_, group.epilogue, subject, step.output.dtype, read);

    std::vector<const Node*> nodes{group.anchor};
    nodes.insert(nodes.end(), group.prologue.begin(), group.prologue.end());
    nodes.insert(nodes.end(), group.epilogue.begin(), group.epilogue.end());
    step.origins = origins_of(nodes);
    plan_.steps.push_back(std::move(step));
  }

  const Graph& graph_;
  const Abilities& abilities_;
  const Storages& storages_;
  std::vector<std::optional<Operand>> operands_;
  std::map<std::tuple<Value, DType, AxisOrder>, Operand> copies_;
  std::map<const Node*, Shape> piece_starts_;
  Plan plan_;
};

}  // namespace

Plan make_plan(const Graph& graph, const Abilities& abilities, const Log& log) {
  const bool shows = log.shows(LogLevel::debug);
  const std::vector<Group> groups = fuse(graph, abilities);
  if (shows) log(LogLevel::debug, "Groups after fuse:\n{}", to_text(groups));

  Storages storages = choose_layouts(graph, groups, abilities);
  if (shows) log(LogLevel::debug, "Storage after choose_layouts:\n{}", to_text(storages));

  concatenate_in_place(graph, storages);
  if (shows && any_of(storages, [](const auto& storage) { return storage && storage->whole; })) {
    log(LogLevel::debug, "Storage after concatenate_in_place:\n{}", to_text(storages));
  }

  Plan plan = Planner(graph, abilities, storages).run(groups);
  if (shows) {
    const Placement placement = place_buffers(plan, plan.tuned);
    log(LogLevel::debug, "Plan after place_buffers, in {} bytes with {} alive at most:\n{}",
        placement.bytes, placement.peak_alive, to_text(plan));
  }
  return plan;
}

}  // namespace tensorkiln
