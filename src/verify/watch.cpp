#include "verify/watch.h"

#include <set>
#include <span>
#include <utility>

#include "ops/quantize.h"
#include "runtime/sequencer.h"
#include "verify/bindings.h"
#include "verify/host_runner.h"

namespace tensorkiln::verification {
namespace {

/// Gives a model's routines further outputs for the survivors, and inputs for their replacements.
/// The steps and their buffers stay as they are, and so do their kernels.
class Instrumenter {
 public:
  Instrumenter(const CompiledModel& model, const NamedValues& replacements)
      : routines(model.routines()), replacements_(replacements) {
    for (Stage& stage : routines.main.stages) {
      stage.finished.clear();
      for (Value& input : stage.inputs) {
        if (replaced_.contains(input)) input = replaced_.at(input);
      }
      if (routines.is_one_stretch) stage.symbols = iota(0, std::ssize(model.graph().symbols));
      if (stage.barrier) {
        add_to_barrier(stage, model.graph().labels);
      } else {
        add_to_stretch(stage, routines.plans[stage.plan]);
      }
    }
  }

  Routines routines;
  Tensors added_inputs;
  std::vector<std::string> added_outputs;

 private:
  Value add_value(Type type) {
    routines.main.types.push_back(std::move(type));
    return {static_cast<int>(routines.main.types.size()) - 1};
  }

  void add_output(const std::string& label, Value value) {
    routines.main.outputs.push_back(value);
    added_outputs.push_back(label);
  }

  Value add_replacement(const std::string& label, const Type& type) {
    added_inputs.push_back(replacements_.at(label).dense(type.dtype));
    return routines.main.inputs.emplace_back(add_value(type));
  }

  void add_to_barrier(const Stage& stage, const std::vector<Label>& labels) {
    for (const Label& label : labels) {
      if (!contains(stage.outputs, label.value)) continue;
      add_output(label.name, label.value);
      if (!replacements_.contains(label.name)) continue;
      const Type type = routines.main.types[label.value.id];
      replaced_[label.value] = add_replacement(label.name, type);
    }
  }

  void add_to_stretch(Stage& stage, Plan& plan) {
    const auto add_port = [&](Buffer::Kind kind, const Operand& like, Values& ports, Value value) {
      plan.buffers.push_back(
          {kind, product(like.shape) * bytes_of(like.dtype), static_cast<int>(ports.size())});
      ports.push_back(value);
      return Operand{like.dtype, like.shape, dense_strides(like.shape, row_major(like.rank())), 0,
                     static_cast<int>(plan.buffers.size()) - 1};
    };
    // Ports number the inputs first, so those of outputs are counted apart until the end.
    const auto shift_outputs = [&](std::int64_t by) {
      for (Buffer& buffer : plan.buffers) {
        if (buffer.kind == Buffer::Kind::output) buffer.port += static_cast<int>(by);
      }
    };
    shift_outputs(-std::ssize(stage.inputs));

    const std::vector<Step> own = std::exchange(plan.steps, {});
    auto next = own.begin();
    const auto add_copy = [&](const Operand& from, const Operand& to) {
      if (product(to.shape) != 0)
        plan.steps.push_back({.epilogue = Formula::load(from), .output = to});
    };
    for (const Landmark& landmark : plan.landmarks) {
      while (next != own.begin() + landmark.steps_before) plan.steps.push_back(*next++);
      const Operand& place = landmark.operand;
      const Type type{place.dtype, place.shape};
      const Value value = add_value(type);
      add_output(landmark.label, value);
      add_copy(place, add_port(Buffer::Kind::output, place, stage.outputs, value));
      if (!replacements_.contains(landmark.label)) continue;
      const Value replacement = add_replacement(landmark.label, type);
      add_copy(add_port(Buffer::Kind::input, place, stage.inputs, replacement), place);
    }
    plan.steps.insert(plan.steps.end(), next, own.end());
    shift_outputs(std::ssize(stage.inputs));
  }

  const NamedValues& replacements_;
  std::map<Value, Value> replaced_;
};

/// The label of a dequantized value is on its integers. Gives false if their scale is not fixed.
bool read_quantization(const Graph& graph, Survivor& survivor) {
  for (const Label& label : graph.labels) {
    const Node* node = label.name == survivor.label ? graph.producer(label.value) : nullptr;
    if (node == nullptr || !node->op.is<ops::Dequantize>()) continue;
    for (const Value operand : std::span(node->inputs).subspan(1)) {
      if (graph.data(operand) == nullptr) return false;
      survivor.quantization.push_back(graph.data(operand)->dense(graph.type(operand).dtype));
    }
  }
  return true;
}

Tensors run_routines(const CompiledModel& model, const Tensors& inputs, const Bindings& bindings) {
  const std::unique_ptr<Executor> executor = model.built().programs.front()->executor();
  Sequencer sequencer(model, *executor);
  executor->begin(nullptr);
  const std::vector<Held> held = sequencer.run(
      map(inputs, [](const Tensor& input) { return Held{input.view()}; }), bindings, {}, nullptr);
  Tensors results = map(held, [&](const Held& result) {
    Tensor copied = Tensor::empty(result.view.dtype, result.view.shape);
    if (copied.elements() > 0) executor->copy(result.view, copied.view(), nullptr);
    return copied;
  });
  executor->wait(nullptr);
  executor->end(nullptr);
  return results;
}

}  // namespace

Tensor Survivor::to_stored(const Tensor& value) const {
  if (quantization.empty()) return value.dense(type.dtype);
  Tensors operands = quantization;
  operands.insert(operands.begin(), value.dense(DType::float32));
  return ops::Quantize{type.dtype}.evaluate(operands);
}

Tensor Survivor::from_stored(const Tensor& stored) const {
  if (quantization.empty()) return stored;
  Tensors operands = quantization;
  operands.insert(operands.begin(), stored);
  return ops::Dequantize{}.evaluate(operands);
}

std::vector<Survivor> find_survivors(const CompiledModel& model) {
  if (model.routines().delegate) return {};  // Another runtime keeps its values to itself.
  const Routine& main = model.routines().main;
  std::vector<Survivor> survivors;
  for (const Stage& stage : main.stages) {
    if (stage.barrier) {
      std::set<Value> seen;
      for (const Label& label : model.graph().labels) {
        if (!contains(stage.outputs, label.value)) continue;
        survivors.push_back(
            {label.name, main.types[label.value.id], "", seen.insert(label.value).second});
      }
      continue;
    }
    const Plan& plan = model.plans()[stage.plan];
    const std::size_t steps_of_earlier_plans = std::accumulate(
        model.plans().begin(), model.plans().begin() + stage.plan, std::size_t{0},
        [](std::size_t sum, const Plan& other) { return sum + other.steps.size(); });
    const Operand* previous = nullptr;
    for (const Landmark& landmark : plan.landmarks) {
      const Operand& place = landmark.operand;
      // The labels of one value follow each other, and the first is the one that computes it.
      const bool repeats = previous != nullptr && previous->buffer == place.buffer &&
                           previous->offset == place.offset && previous->shape == place.shape;
      previous = &place;
      Survivor survivor{
          landmark.label, {place.dtype, place.shape}, "", !landmark.is_view && !repeats};
      for (int step = landmark.steps_before - 1; step >= 0 && survivor.kernel.empty(); --step) {
        if (plan.steps[step].output.buffer != place.buffer) continue;
        survivor.kernel =
            fmt::format("{} ({})", steps_of_earlier_plans + step, plan.steps[step].summary());
      }
      if (ops::is_byte(place.dtype) && !read_quantization(model.graph(), survivor)) continue;
      survivors.push_back(std::move(survivor));
    }
  }
  return survivors;
}

Watched watch(const CompiledModel& model, const Tensors& inputs, const NamedValues& replacements) {
  EngineData data = model.data();
  for (const auto& [problem, kernel] : model.built().choices()) data.choices[problem] = kernel;
  Options options = model.options();
  options.tune = Tune::none;
  options.log_level = LogLevel::error;
  Instrumenter added(model, replacements);
  const CompiledModel watched(std::move(data), std::move(added.routines), model.target(), options);

  Tensors given = inputs;
  given.insert(given.end(), added.added_inputs.begin(), added.added_inputs.end());
  Watched result{{}, run_routines(watched, given, bind_inputs(model.graph(), inputs))};
  const std::size_t own = model.graph().outputs.size();
  for (std::size_t i = 0; i < added.added_outputs.size(); ++i) {
    result.values[added.added_outputs[i]] = result.outputs[own + i];
  }
  result.outputs.resize(own);
  return result;
}

}  // namespace tensorkiln::verification
