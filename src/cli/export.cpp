#include "export/export.h"

#include "cli/build.h"
#include "compiler/compiler.h"
#include "targets/tensorrt/files.h"
#include "targets/tensorrt/release.h"

namespace tensorkiln::cli {
namespace {

Report export_partitions(const CompiledModel& model, const std::string& path) {
  Report report{"", Json::array()};
  for (const tensorrt::WrittenFile& file : tensorrt::write_files(model, path)) {
    report.text += fmt::format("wrote {} for {}\n", file.path.string(), model.data().target);
    if (!file.command.empty()) report.text += file.command + "\n";
    report.json.push_back(
        {{"path", file.path}, {"target", model.data().target}, {"command", file.command}});
  }
  return report;
}

}  // namespace

Report export_onnx(const Arguments& given) {
  std::error_code ignored;
  TK_REQUIRE(UsageError, !std::filesystem::equivalent(given.engine, given.output, ignored),
             "-o names the model itself; give the result a file of its own");
  Arguments arguments = given;
  const bool is_model = is_model_file(arguments.engine);
  std::string& target = arguments.options.target;
  TK_REQUIRE(UsageError, !tensorrt::is_target(target) || !arguments.opset,
             "--opset does not go with TensorRT, whose release decides it");
  if (target == "auto" && !is_model && !arguments.opset) {
    target = read_engine_file(arguments.engine).target;
  }
  const bool is_tensorrt = tensorrt::is_target(target);
  TK_REQUIRE(UsageError, is_tensorrt || !tensorrt::is_plan_name(arguments.output),
             "only an engine that was built for TensorRT has a plan to write to {}",
             arguments.output);
  if (!is_tensorrt) target = "cpu";  // The others have the same graph.
  const BuildOptions& build = arguments.build;
  TK_REQUIRE(UsageError,
             is_model || (arguments.shapes.empty() && arguments.types.empty() && !build.precision &&
                          build.params.empty() && build.outputs.empty() &&
                          build.output_names.empty() && !build.strict_nan && !build.tolerance &&
                          arguments.calibration.empty() && arguments.precision_overrides.empty()),
             "{} is an engine, and is exported as it was built; it takes only --opset",
             arguments.engine);
  const auto model =
      is_model ? plan_model_file(arguments) : load(arguments.engine, arguments.options, true);
  if (is_tensorrt) return export_partitions(*model, arguments.output);
  const std::int64_t opset = arguments.opset.value_or(onnx_export::kDefaultOpset);
  onnx_export::save(onnx_export::to_onnx(model->graph(), {opset}), arguments.output);

  Report report{fmt::format("wrote {} at opset {}\n", arguments.output, opset),
                {{"path", arguments.output}, {"opset", opset}}};
  report.json["inputs"] = describe_ports(model->inputs(), "input", report.text);
  report.json["outputs"] = describe_ports(model->outputs(), "output", report.text);
  return report;
}

}  // namespace tensorkiln::cli
