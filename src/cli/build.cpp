#include "cli/build.h"

#include "arrays/array_files.h"
#include "compiler/model_files.h"
#include "compiler/targets.h"
#include "frontends/common/file_format.h"
#include "frontends/mxnet/import.h"
#include "support/file.h"
#include "verify/check.h"

namespace tensorkiln::cli {
namespace {

/// Splits "name=value". With no name it is about the first input.
std::pair<std::string, std::string> split_setting(const std::string& text) {
  const std::size_t equals = text.find('=');
  // In "1,3,side=32..64" the name is an axis's.
  if (equals == std::string::npos || text.find(',') < equals) return {"0", text};
  return {text.substr(0, equals), text.substr(equals + 1)};
}

template <class T, class Parse>
std::map<std::string, T> read_settings(const std::vector<std::string>& texts,
                                       std::string_view option, Parse parse) {
  std::map<std::string, T> settings;
  for (const auto& [name, value] : map(texts, split_setting)) {
    try {
      TK_REQUIRE(InputError, settings.emplace(name, parse(value)).second, "'{}' is given twice",
                 name);
    } catch (const InputError& error) {
      fail<UsageError>("{}: {}", option, error.what());
    }
  }
  return settings;
}

/// Reads a file at a time. An array with no name, or NumPy's "arr_0", goes by its position.
std::function<std::optional<Sample>()> samples_in(const std::vector<std::string>& paths) {
  return [paths, next = std::size_t{0}, arrays = NamedArrays()]() mutable -> std::optional<Sample> {
    if (next == paths.size()) return std::nullopt;
    arrays = read_arrays(paths[next++]);
    Sample sample;
    for (const auto& [name, tensor] : arrays) {
      sample[name.empty() ? "0" : name.starts_with("arr_") ? name.substr(4) : name] = tensor.view();
    }
    return sample;
  };
}

BuildOptions options_of(const Arguments& arguments) {
  BuildOptions options = arguments.build;
  static_cast<Options&>(options) = arguments.options;
  options.shapes = read_settings<std::string>(arguments.shapes, "--shape", [](const auto& text) {
    frontends::parse_shape(text);
    return text;
  });
  options.types = read_settings<DType>(arguments.types, "--type", [](const auto& text) {
    return parse_enum<DType>(text, "a type");
  });
  for (const std::string& text : arguments.precision_overrides) {
    const std::size_t equals = text.rfind('=');
    const bool is_known =
        equals != std::string::npos && contains(enum_names(Precision{}), text.substr(equals + 1));
    TK_REQUIRE(UsageError, is_known,
               "--precision-overrides must be name=fp32, fp16, bf16 or int8; got '{}'", text);
    options.precision_overrides[text.substr(0, equals)] =
        parse_enum<Precision>(text.substr(equals + 1), "a precision");
  }
  if (!arguments.calibration.empty()) options.calibration = samples_in(arguments.calibration);
  for (const std::string& text : arguments.metadata) {
    const std::size_t equals = text.find('=');
    TK_REQUIRE(UsageError, equals != std::string::npos, "--metadata must be key=value; got '{}'",
               text);
    options.metadata[text.substr(0, equals)] = text.substr(equals + 1);
  }
  return options;
}

}  // namespace

bool is_model_file(const std::filesystem::path& path) {
  using frontends::FileFormat;
  const MappedFile file(frontends::mxnet::complete_prefix(path));
  if (!file.bytes().empty()) frontends::reject_failed_download(path, file.bytes());
  const FileFormat format = frontends::detect_format(file.bytes());
  return format != FileFormat::engine && format != FileFormat::unknown;
}

std::shared_ptr<const CompiledModel> plan_model_file(const Arguments& arguments) {
  BuildOptions options = options_of(arguments);
  options.tune = Tune::none;
  return compile_file(arguments.engine, options, true);
}

EngineAndModel open_engine_or_model(const Arguments& arguments) {
  const BuildOptions options = options_of(arguments);
  if (is_model_file(arguments.engine)) {
    TK_REQUIRE(UsageError, arguments.model.empty(),
               "--model goes with an engine, and {} is a model", arguments.engine);
    return {compile_file(arguments.engine, options), arguments.engine, import_options(options)};
  }
  TK_REQUIRE(UsageError, options.shapes.empty() && !options.precision && !options.strict_nan,
             "--shape, --precision and --strict-nan are for a model, and {} is an engine",
             arguments.engine);
  return {load(arguments.engine, options), arguments.model, import_options(options)};
}

Report build(const Arguments& arguments) {
  std::error_code ignored;
  TK_REQUIRE(UsageError, !std::filesystem::equivalent(arguments.engine, arguments.output, ignored),
             "-o names the model itself; give the engine a file of its own");
  const auto model = verification::compile_and_check(arguments.engine, options_of(arguments));
  model->save(arguments.output);

  const std::string target = target_name(*model);
  Report report{fmt::format("wrote {} for {}\n", arguments.output, target),
                {{"path", arguments.output}, {"target", target}}};
  report.json["inputs"] = describe_ports(model->inputs(), "input", report.text);
  report.json["outputs"] = describe_ports(model->outputs(), "output", report.text);
  return report;
}

}  // namespace tensorkiln::cli
