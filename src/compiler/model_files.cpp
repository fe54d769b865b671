#include "compiler/model_files.h"

#include "compiler/plugins/loader.h"
#include "compiler/refit/outline.h"
#include "compiler/targets.h"
#include "frontends/common/file_format.h"
#include "frontends/mxnet/import.h"
#include "frontends/onnx/import.h"
#include "support/file.h"
#include "support/progress.h"

namespace tensorkiln {
namespace {

using frontends::FileFormat;
using frontends::ImportOptions;
using Import = Graph (*)(const std::filesystem::path&, const ImportOptions&);

void apply_mxnet_variables(ImportOptions& import, CompileOptions& options) {
  const frontends::mxnet::Variables variables = frontends::mxnet::read_variables();
  if (variables.verbose && !options.log_level && !Log(options).shows(LogLevel::verbose)) {
    options.log_level = LogLevel::verbose;
  }
  if (variables.use_fp16 && !options.precision) options.precision = Precision::fp16;
  if (import.shapes.empty() && !import.max_batch) import.max_batch = variables.max_batch_size;
}

FileFormat format_of(const std::filesystem::path& path, const ImportOptions& import) {
  const auto detect = [&](std::string_view bytes) {
    frontends::reject_failed_download(path, bytes);
    return frontends::detect_format(bytes);
  };
  return import.contents ? detect(*import.contents) : detect(MappedFile(path).bytes());
}

std::string_view describe_other(FileFormat format) {
  if (format == FileFormat::mxnet_params) {
    return "it holds MXNet weights and no graph; give the -symbol.json file";
  }
  if (format == FileFormat::engine) return "it is an engine already; load it instead";
  if (format == FileFormat::zip) {
    return "it is a zip archive; unpack it or, if it is PyTorch's, compile it from Python";
  }
  return "it is neither an ONNX model nor an MXNet symbol";
}

/// Files seldom say which axes of two inputs are equal, but a model that needs it fails without.
Graph import_joining_axes(Import read, const std::filesystem::path& path, ImportOptions import) {
  const bool may_join = !import.shapes.empty() && import.shapes.size() + import.examples.size() > 1;
  if (may_join) {
    const Log log = import.log;
    for (const bool join : {false, true}) {
      std::vector<std::pair<LogLevel, std::string>> records;
      Options recording;
      recording.log_level = log.shows(LogLevel::verbose) ? LogLevel::debug : LogLevel::info;
      recording.log = [&](LogLevel level, std::string_view text) {
        records.emplace_back(level, text);
      };
      import.log = Log(recording);
      import.join_alike_axes = join;
      try {
        Graph graph = read(path, import);
        for (const auto& record : records) log(record.first, "{}", record.second);
        return graph;
      } catch (const UnsupportedError&) {
        continue;  // The last reading, below, reports it.
      }
    }
    import.log = log;
  }
  return read(path, import);
}

}  // namespace

Graph import_model(std::filesystem::path path, ImportOptions import, CompileOptions& options) {
  report_progress("reading the model", 0, 0);
  load_plugins(options.plugins);
  if (!import.contents) path = frontends::mxnet::complete_prefix(path);
  const FileFormat format = format_of(path, import);
  Import read = format == FileFormat::onnx ? frontends::onnx::import_file : nullptr;
  if (format == FileFormat::json) {
    apply_mxnet_variables(import, options);
    read = frontends::mxnet::import_file;
  }
  TK_REQUIRE(FormatError, read != nullptr, "cannot read {}: {}", path.string(),
             describe_other(format));
  TK_REQUIRE(InputError, format == FileFormat::json || (import.params.empty() && !import.weights),
             "params is for MXNet models, and {} is not one", path.string());

  if (options.target == "auto") {
    options.target = target_obstacle("cuda", options).empty() ? "cuda" : "cpu";
  }
  import.environment = environment_of(options.target);
  import.log = Log(options);
  Graph graph = import_joining_axes(read, path, import);
  const refit::Kind kind = format == FileFormat::onnx ? refit::Kind::onnx : refit::Kind::mxnet;
  options.architecture = describe_file(kind, graph, import);
  return graph;
}

ImportOptions import_options(const BuildOptions& options) {
  ImportOptions import;
  for (const auto& item : options.shapes) {
    import.shapes.emplace_back(item.first, frontends::parse_shape(item.second));
  }
  import.types.assign(options.types.begin(), options.types.end());
  import.params = options.params;
  import.outputs = options.outputs;
  import.output_names = options.output_names;
  return import;
}

std::shared_ptr<const CompiledModel> compile_file(const std::filesystem::path& path,
                                                  const BuildOptions& options, bool plan_only) {
  CompileOptions compiling;
  static_cast<Options&>(compiling) = options;
  compiling.precision = options.precision;
  compiling.refinements = options;
  compiling.strict_nan = options.strict_nan;
  compiling.metadata = options.metadata;
  compiling.plan_only = plan_only;
  Graph graph = import_model(path, import_options(options), compiling);
  return compile(std::move(graph), compiling);
}

}  // namespace tensorkiln
