#include "compiler/report.h"

#include "plan/memory.h"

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

std::string table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) text += fmt::format("{:{}}  ", row[i], widths[i]);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace

std::vector<std::string> describe_fates(const CompiledModel& model) {
  const Plan& plan = model.plan();
  std::vector<std::vector<std::string>> kernels(model.graph().origins.size());
  std::vector<bool> fused(kernels.size());
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    for (const std::int64_t origin : step.origins) {
      kernels[origin].push_back(fmt::format("kernel {} ({})", index, step.summary()));
      if (step.origins.size() > 1) fused[origin] = true;
    }
  }
  std::vector<std::string> fates = map(find_folded(model.graph()), [](bool folded) {
    return std::string(folded ? "folded into constants" : "removed");
  });
  for (const std::int64_t origin : plan.free_origins) {
    fates[origin] = "needs no kernel: its data is used where it lies";
  }
  for (std::size_t origin = 0; origin < fates.size(); ++origin) {
    if (kernels[origin].empty()) continue;
    fates[origin] = fmt::format("{} {}", fused[origin] ? "fused into" : "runs as",
                                fmt::join(kernels[origin], ", "));
  }
  return fates;
}

std::string describe_plan(const CompiledModel& model) {
  const Plan& plan = model.plan();
  const Program* program = model.program_if_built();
  const std::vector<std::string> kernels =
      program != nullptr ? program->kernels() : std::vector<std::string>(plan.steps.size(), "-");

  std::vector<std::vector<std::string>> rows{{"#", "work", "result", "kernel", "module", "line"}};
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    const Origin origin = step.origins.empty() ? Origin{} : model.graph().origins[step.origins[0]];
    const std::string file = std::filesystem::path(origin.file).filename();
    rows.push_back({std::to_string(index), step.summary(),
                    Type{step.output.dtype, step.output.shape}.text(), kernels[index],
                    origin.module, file.empty() ? "" : fmt::format("{}:{}", file, origin.line)});
  }

  std::int64_t constants = 0;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.kind == Buffer::Kind::constant) constants += buffer.bytes.value();
  }
  const Placement placement = place_buffers(plan, plan.tuned);
  std::string text =
      table(rows) +
      fmt::format("{} kernels on {}; weights {}; activations {} (at most {} alive at once)",
                  plan.steps.size(), to_string(model.device()), megabytes(constants),
                  megabytes(placement.bytes), megabytes(placement.peak_alive));
  if (program != nullptr) text += "; workspace " + megabytes(program->workspace_bytes());
  return text;
}

}  // namespace tensorkiln
