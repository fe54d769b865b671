#include "report/flow.h"

#include <map>
#include <set>

#include "compiler/report.h"
#include "ops/external.h"

namespace tensorkiln::report {
namespace {

/// By value, the nodes that wrote it. A concatenation has several.
using Writers = std::map<Value, Ints>;

void append(Ints& to, const Ints& more) { to.insert(to.end(), more.begin(), more.end()); }

class FlowTracer {
 public:
  explicit FlowTracer(const CompiledModel& model) : model_(model) {
    for (const Plan& plan : model.plans()) {
      first_kernels_.push_back(first_kernels_.back() + std::ssize(plan.steps));
    }
  }

  Flow run() && {
    const Graph& graph = model_.graph();
    const Routine& main = model_.routines().main;
    Writers writers;
    for (std::size_t i = 0; i < main.inputs.size(); ++i) {
      const Port& port = graph.inputs().at(i);
      writers[main.inputs[i]] = {add({"input", port.name, graph.type(port.value).text()})};
    }
    add_routine(main, writers, 0, 0);
    for (std::size_t i = 0; i < main.outputs.size(); ++i) {
      const Port& port = graph.outputs.at(i);
      add({.kind = "output",
           .work = port.name,
           .result = graph.type(port.value).text(),
           .reads = writers[main.outputs[i]]});
    }
    return std::move(flow_);
  }

 private:
  std::int64_t add(FlowNode node) {
    const std::set<std::int64_t> distinct(node.reads.begin(), node.reads.end());
    node.reads.assign(distinct.begin(), distinct.end());
    flow_.nodes.push_back(std::move(node));
    return std::ssize(flow_.nodes) - 1;
  }

  void add_routine(const Routine& routine, Writers& writers, int depth, std::int64_t held) {
    std::map<Value, std::int64_t> sizes;
    for (const Stage& stage : routine.stages) {
      for (const Value value : stage.outputs) {
        // The model's own results lie in the caller's memory.
        if (depth == 0 && contains(routine.outputs, value)) continue;
        const Type& type = routine.types[value.id];
        held += sizes[value] = product(type.shape).opt() * bytes_of(type.dtype);
      }
      const FlowNode shared{.kind = "kernel",
                            .work = "",
                            .target = std::string(model_.target().name()),
                            .is_fallback = model_.routines().delegate && !stage.origins.empty(),
                            .depth = depth,
                            .held_bytes = held};
      if (stage.barrier) {
        add_barrier(routine, stage, writers, shared);
      } else {
        add_stretch(stage, writers, shared);
      }
      for (const Value value : stage.finished) held -= sizes[value];
    }
  }

  void add_barrier(const Routine& routine, const Stage& stage, Writers& writers, FlowNode node) {
    node.kind = stage.barrier->name();
    node.work = barrier_name(stage);
    node.origins = stage.origins;
    const auto type_text = [&](Value value) { return routine.types[value.id].text(); };
    node.result = fmt::format("{}", fmt::join(map(stage.outputs, type_text), ", "));
    if (const auto* foreign = stage.barrier->as<ops::Foreign>()) {
      const Delegate* delegate = model_.routines().delegate.get();
      node.target = foreign->runtime;
      node.is_fallback = delegate == nullptr || delegate->runtime() != foreign->runtime;
    }
    for (const Value value : stage.inputs) append(node.reads, writers[value]);
    const std::int64_t index = add(node);

    Ints results;
    for (const Routine& body : stage.bodies) {
      Writers inner;
      for (const Value value : body.inputs) inner[value] = {index};
      add_routine(body, inner, node.depth + 1, node.held_bytes);
      for (const Value value : body.outputs) append(results, inner[value]);
    }
    for (const Value value : stage.outputs)
      writers[value] = results.empty() ? Ints{index} : results;
  }

  void add_stretch(const Stage& stage, Writers& writers, const FlowNode& shared) {
    const Plan& plan = model_.plans()[stage.plan];
    const std::int64_t first = std::ssize(flow_.nodes);
    const std::int64_t inputs = std::ssize(stage.inputs);
    std::vector<Ints> by_buffer = map(plan.buffers, [&](const Buffer& buffer) {
      return buffer.port >= 0 && buffer.port < inputs ? writers[stage.inputs[buffer.port]] : Ints();
    });
    for (const Step& step : plan.steps) {
      FlowNode node = shared;
      node.work = step.summary();
      node.result = Type{step.output.dtype, step.output.shape}.text();
      node.origins = step.origins;
      node.step = &step;
      node.kernel = first_kernels_[stage.plan] + std::ssize(flow_.nodes) - first;
      node.tuned = &plan.tuned;
      for (const Operand& operand : step.reads()) append(node.reads, by_buffer[operand.buffer]);
      by_buffer[step.output.buffer].push_back(add(std::move(node)));
    }
    for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
      const int port = plan.buffers[i].port;
      if (port >= inputs) writers[stage.outputs.at(port - inputs)] = by_buffer[i];
    }

    const Placement placement = place_buffers(plan, plan.tuned);
    for (const Lifetime& life : find_lifetimes(plan, plan.tuned)) {
      flow_.buffers.push_back(
          {first + life.first, first + life.last, placement.offsets[life.buffer], life.bytes});
      for (int step = life.first; step <= life.last; ++step) {
        flow_.nodes[first + step].arena_bytes += life.bytes;
      }
    }
  }

  const CompiledModel& model_;
  Ints first_kernels_{0};  ///< By plan.
  Flow flow_;
};

}  // namespace

Flow trace_flow(const CompiledModel& model) { return FlowTracer(model).run(); }

}  // namespace tensorkiln::report
