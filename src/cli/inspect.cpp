#include "cli/build.h"
#include "cli/inputs.h"
#include "cli/report_files.h"
#include "compiler/compiler.h"
#include "compiler/report.h"
#include "compiler/targets.h"

namespace tensorkiln::cli {
namespace {

Json describe_step(const Step& step, const Graph& graph) {
  Json calls = Json::array();
  for (const std::int64_t id : step.origins) {
    const Origin& origin = graph.origins[id];
    calls.push_back({{"call", origin.call},
                     {"module", origin.module},
                     {"file", origin.file},
                     {"line", origin.line}});
  }
  return {{"kernel", step.summary()},
          {"result", Type{step.output.dtype, step.output.shape}.text()},
          {"calls", calls}};
}

std::shared_ptr<const CompiledModel> plan_engine_file(const Arguments& arguments) {
  // Naming the target keeps the plan from becoming the CPU's on a machine with no GPU.
  Options options = arguments.options;
  options.tune = Tune::none;
  if (options.target == "auto") options.target = read_engine_file(arguments.engine).target;
  auto model = load(arguments.engine, options, true);
  if (model->requirements().empty() && model->target().obstacle(options).empty()) model->built();
  return model;
}

}  // namespace

Json describe_ports(const std::vector<TensorInfo>& ports, std::string_view kind,
                    std::string& text) {
  Json list = Json::array();
  for (const TensorInfo& port : ports) {
    text += fmt::format("{} {}: {}\n", kind, port.name, type_text(port));
    Json shape = Json::array();
    for (const AxisRange& axis : port.shape) {
      shape.push_back({{"min", axis.min}, {"max", axis.max}, {"opt", axis.opt}});
    }
    list.push_back({{"name", port.name}, {"dtype", name_of(port.dtype)}, {"shape", shape}});
  }
  return list;
}

Report inspect(const Arguments& arguments) {
  const auto model =
      is_model_file(arguments.engine) ? plan_model_file(arguments) : plan_engine_file(arguments);

  Report report{fmt::format("target: {}\n", target_name(*model)),
                {{"target", target_name(*model)}}};
  report.json["inputs"] = describe_ports(model->inputs(), "input", report.text);
  report.json["outputs"] = describe_ports(model->outputs(), "output", report.text);
  report.json["metadata"] = model->data().metadata;
  for (const auto& [key, value] : model->data().metadata) {
    report.text += fmt::format("metadata {}: {}\n", key, value);
  }
  report.json["requires"] = model->requirements();
  for (const std::string& name : model->requirements()) report.text += "requires " + name + "\n";
  report.json["steps"] = map(
      all_steps(*model), [&](const Step* step) { return describe_step(*step, model->graph()); });
  report.json["activation_bytes"] = largest_placement(*model).bytes;
  report.text += "\n" + describe_plan(*model);
  if (!report.text.ends_with('\n')) report.text += '\n';
  report.write_files = [=] { write_page(arguments, model); };
  return report;
}

}  // namespace tensorkiln::cli
