#include "compiler/report.h"

#include "ir/short_place.h"
#include "support/table.h"

namespace tensorkiln {
namespace {

/// By origin, whether the call's result is part of a constant that the engine reads.
std::vector<bool> find_folded(const Graph& graph) {
  std::vector<bool> folded(graph.origins.size());
  for (const Node& node : graph.nodes()) {
    if (node.provenance.origin >= 0 && graph.is_constant(node))
      folded[node.provenance.origin] = true;
  }
  return folded;
}

std::string megabytes(std::int64_t bytes) {
  return fmt::format("{:.2f} MB", static_cast<double>(bytes) / 1e6);
}

/// Visits the stages in order, those of a barrier's bodies after it, with how deep they lie.
void for_each_stage(const Routine& routine, const std::function<void(const Stage&, int)>& visit,
                    int depth = 0) {
  for (const Stage& stage : routine.stages) {
    visit(stage, depth);
    for (const Routine& body : stage.bodies) for_each_stage(body, visit, depth + 1);
  }
}

const ops::Foreign* foreign_of(const Stage& stage) {
  return stage.barrier ? stage.barrier->as<ops::Foreign>() : nullptr;
}

std::string describe_partitions(const CompiledModel& model) {
  const std::vector<Partition> partitions = find_partitions(model);
  std::string text;
  for (std::size_t i = 0; i < partitions.size(); ++i) {
    const Partition& partition = partitions[i];
    if (partitions.size() == 1 && partition.reason.empty() && !model.routines().delegate) break;
    text += fmt::format("\npartition {} on {}: {} call{}", i, partition.target,
                        partition.origins.size(), partition.origins.size() == 1 ? "" : "s");
    if (!partition.reason.empty()) text += "\n  " + partition.reason;
  }
  return text;
}

std::vector<Partition> list_partitions(const CompiledModel& model) {
  const std::string own(model.target().name());
  std::vector<Partition> partitions;
  for_each_stage(model.routines().main, [&](const Stage& stage, int /*depth*/) {
    if (const ops::Foreign* foreign = foreign_of(stage)) {
      partitions.push_back({foreign->runtime, stage.origins, foreign->reason});
      return;
    }
    if (partitions.empty() || partitions.back().target != own) partitions.push_back({own, {}});
    Ints& origins = partitions.back().origins;
    origins.insert(origins.end(), stage.origins.begin(), stage.origins.end());
  });
  for (Partition& partition : partitions) {
    if (partition.target != own) continue;
    Ints& origins = partition.origins;
    std::sort(origins.begin(), origins.end());
    origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
  }
  // Alone, it also has the calls that were folded or removed.
  if (all_of(partitions, [&](const Partition& each) { return each.target == own; })) {
    return {{own, iota(0, std::ssize(model.graph().origins))}};
  }
  // Otherwise such a call is listed with the nearest one that the target runs.
  Ints owners(model.graph().origins.size(), -1);
  std::vector<bool> listed(owners.size());
  for (std::size_t i = 0; i < partitions.size(); ++i) {
    for (const std::int64_t origin : partitions[i].origins) {
      listed[origin] = true;
      if (partitions[i].target == own) owners[origin] = static_cast<std::int64_t>(i);
    }
  }
  for (const std::int64_t step : {1, -1}) {
    for (std::int64_t i = 1; i < std::ssize(owners); ++i) {
      const std::int64_t origin = step == 1 ? i : std::ssize(owners) - 1 - i;
      if (listed[origin] || owners[origin - step] < 0) continue;
      listed[origin] = true;
      Ints& origins = partitions[owners[origin] = owners[origin - step]].origins;
      origins.insert(std::lower_bound(origins.begin(), origins.end(), origin), origin);
    }
  }
  return partitions;
}

}  // namespace

std::string barrier_name(const Stage& stage) {
  if (const auto* custom = stage.barrier->as<ops::Custom>()) return "custom " + custom->kernel;
  const ops::Foreign* foreign = foreign_of(stage);
  return foreign != nullptr ? foreign->runtime : std::string(stage.barrier->name());
}

std::vector<Partition> find_partitions(const CompiledModel& model) {
  std::vector<Partition> partitions = list_partitions(model);
  const Delegate* delegate = model.routines().delegate.get();
  if (delegate == nullptr) return partitions;
  // What only changes the type of a delegate's operand is no partition.
  if (partitions.size() > 1) {
    std::erase_if(partitions, [](const Partition& each) { return each.origins.empty(); });
  }
  for (Partition& each : partitions) {
    if (each.target == model.target().name()) each.reason = delegate->reason(each.origins);
  }
  return partitions;
}

std::vector<const Step*> all_steps(const CompiledModel& model) {
  std::vector<const Step*> steps;
  for (const Plan& plan : model.plans()) {
    for (const Step& step : plan.steps) steps.push_back(&step);
  }
  return steps;
}

Placement largest_placement(const CompiledModel& model) {
  Placement largest;
  for (const Plan& plan : model.plans()) {
    Placement placement = place_buffers(plan, plan.tuned);
    if (placement.bytes >= largest.bytes) largest = std::move(placement);
  }
  return largest;
}

std::int64_t weight_bytes(const CompiledModel& model) {
  std::int64_t bytes = 0;
  for (const Tensor& constant : model.routines().constants) bytes += constant.span_bytes();
  for (const Plan& plan : model.plans()) {
    for (const Buffer& buffer : plan.buffers) {
      if (buffer.kind == Buffer::Kind::constant) bytes += buffer.bytes.value();
    }
  }
  return bytes;
}

std::vector<std::string> describe_fates(const CompiledModel& model) {
  const std::vector<const Step*> steps = all_steps(model);
  std::vector<std::vector<std::string>> kernels(model.graph().origins.size());
  std::vector<bool> fused(kernels.size());
  for (std::size_t index = 0; index < steps.size(); ++index) {
    const Step& step = *steps[index];
    for (const std::int64_t origin : step.origins) {
      kernels[origin].push_back(fmt::format("kernel {} ({})", index, step.summary()));
      if (step.origins.size() > 1) fused[origin] = true;
    }
  }
  std::vector<std::string> fates = map(find_folded(model.graph()), [](bool folded) {
    return std::string(folded ? "folded into constants" : "removed");
  });
  for (const Plan& plan : model.plans()) {
    for (const std::int64_t origin : plan.free_origins) {
      fates[origin] = "needs no kernel: its data is used where it lies";
    }
  }
  for_each_stage(model.routines().main, [&](const Stage& stage, int /*depth*/) {
    for (const std::int64_t origin : stage.barrier ? stage.origins : Ints()) {
      kernels[origin].push_back(barrier_name(stage));
    }
  });
  for (std::size_t origin = 0; origin < fates.size(); ++origin) {
    if (kernels[origin].empty()) continue;
    fates[origin] = fmt::format("{} {}", fused[origin] ? "fused into" : "runs as",
                                fmt::join(kernels[origin], ", "));
  }
  return fates;
}

std::string describe_plan(const CompiledModel& model) {
  const BuiltModel* built = model.if_built();
  const std::size_t count = all_steps(model).size();
  const std::vector<std::string> kernels =
      built != nullptr ? built->kernels() : std::vector<std::string>(count, "-");

  std::vector<std::vector<std::string>> rows{{"#", "work", "result", "kernel", "module", "line"}};
  const auto add_row = [&](std::vector<std::string> row, const Ints& origins) {
    const Origin origin = origins.empty() ? Origin{} : model.graph().origins[origins[0]];
    row.insert(row.end(), {origin.module, file_and_line(origin)});
    rows.push_back(std::move(row));
  };
  std::size_t index = 0;
  for_each_stage(model.routines().main, [&](const Stage& stage, int depth) {
    const std::string indent(2 * static_cast<std::size_t>(depth), ' ');
    if (stage.barrier) return add_row({"", indent + barrier_name(stage), "", ""}, stage.origins);
    for (const Step& step : model.plans()[stage.plan].steps) {
      add_row({std::to_string(index), indent + step.summary(),
               Type{step.output.dtype, step.output.shape}.text(), kernels[index]},
              step.origins);
      ++index;
    }
  });

  const Placement placement = largest_placement(model);
  std::string text =
      table(rows) +
      fmt::format("{} kernels on {}; weights {}; activations {} (at most {} alive at once)", count,
                  to_string(model.device()), megabytes(weight_bytes(model)),
                  megabytes(placement.bytes), megabytes(placement.peak_alive));
  if (built != nullptr) text += "; workspace " + megabytes(built->workspace_bytes());
  return text + describe_partitions(model);
}

}  // namespace tensorkiln
