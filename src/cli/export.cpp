#include "export/export.h"

#include "cli/build.h"
#include "compiler/compiler.h"

namespace tensorkiln::cli {

Report export_onnx(const Arguments& given) {
  std::error_code ignored;
  TK_REQUIRE(UsageError, !std::filesystem::equivalent(given.engine, given.output, ignored),
             "-o names the model itself; give the result a file of its own");
  Arguments arguments = given;
  arguments.options.target = "cpu";  // Every target has the same graph.
  const bool is_model = is_model_file(arguments.engine);
  const BuildOptions& build = arguments.build;
  TK_REQUIRE(UsageError,
             is_model || (arguments.shapes.empty() && arguments.types.empty() && !build.precision &&
                          build.params.empty() && build.outputs.empty() &&
                          build.output_names.empty() && !build.strict_nan),
             "{} is an engine, and is exported as it was built; it takes only --opset",
             arguments.engine);
  const auto model =
      is_model ? plan_model_file(arguments) : load(arguments.engine, arguments.options, true);
  const std::int64_t opset = arguments.opset.value_or(onnx_export::kDefaultOpset);
  onnx_export::save(onnx_export::to_onnx(model->graph(), {opset}), arguments.output);

  Report report{fmt::format("wrote {} at opset {}\n", arguments.output, opset),
                {{"path", arguments.output}, {"opset", opset}}};
  report.json["inputs"] = describe_ports(model->inputs(), "input", report.text);
  report.json["outputs"] = describe_ports(model->outputs(), "output", report.text);
  return report;
}

}  // namespace tensorkiln::cli
