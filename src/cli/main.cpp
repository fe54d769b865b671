// The `tensorkiln` command: its options, and how results and errors leave the process.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <limits>
#include <optional>

#include "cli/command.h"
#include "cli/report_files.h"
#include "compiler/compiler.h"
#include "compiler/targets.h"
#include "support/log.h"
#include "support/progress_line.h"

namespace tensorkiln::cli {
namespace {

enum ExitCode : std::uint8_t { kSuccess = 0, kFailure = 1, kBadUsage = 2 };

CLI::Range at_least(int low) { return {low, std::numeric_limits<int>::max()}; }

std::string object_to_target(const std::string& name) {
  try {
    if (name != "auto") environment_of(name);
    return "";
  } catch (const InputError& error) {
    return error.what();
  }
}

const CLI::Validator kTarget(object_to_target, "{auto,cpu,cuda,tensorrt[:X.Y]}");

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "tensorkiln " TENSORKILN_VERSION);
    app_.require_subcommand(0, 1);

    CLI::App& building = add_command("build", "Build an engine from an ONNX or MXNet model", build);
    building.add_option("-o,--output", arguments_.output, "The engine file to write")->required();
    building.add_option("--workspace", arguments_.options.workspace,
                        "The most scratch memory, in bytes, that a library kernel may ask for");
    add_list(building, "--metadata", arguments_.metadata, "A string to store, as in key=value");
    building.add_flag_callback(
        "--no-check", [this] { arguments_.build.check = false; },
        "Do not compare the engine with the unoptimised model");
    add_model_options(building);

    CLI::App& running = add_command("run", "Run an engine on arrays", run);
    add_inputs(running);
    running.add_option("-o,--output", arguments_.output,
                       "Write the results to a .npz file, or the only one to a .npy file");

    CLI::App& timing = add_command("bench", "Time an engine, on given or random inputs", bench);
    add_inputs(timing);
    timing.add_option("--shape", arguments_.shapes, "A random input's shape, as in x=8,3,224,224")
        ->allow_extra_args(false);
    timing.add_flag("--profile", arguments_.profile, "Also time each kernel");
    timing.add_option("--chrome-trace", arguments_.chrome_trace,
                      "Write the kernels' times to a file that Perfetto opens");
    add_page_options(timing);
    timing.add_option("--warmup", arguments_.warmup, "Runs before the timing starts")
        ->check(at_least(0))
        ->capture_default_str();
    timing.add_option("--runs", arguments_.runs, "Runs to time")
        ->check(at_least(1))
        ->capture_default_str();

    CLI::App& inspecting = add_command(
        "inspect", "Show the inputs, outputs and plan of an engine or a model", inspect);
    add_page_options(inspecting);
    add_model_options(inspecting);

    CLI::App& verifying =
        add_comparison("verify", "Compare an engine with a reference at every value", verify);
    add_inputs(verifying);
    verifying.add_option("--reproducer", arguments_.reproducer,
                         "A folder in which to write the piece that fails, with its inputs");

    add_evaluation_options(add_comparison(
        "evaluate", "Compare an engine with a reference over a whole data set", evaluate));

    CLI::App& exporting = add_command("export", "Write a model or an engine as ONNX", export_onnx);
    exporting.add_option("-o,--output", arguments_.output, "The ONNX file to write")->required();
    exporting.add_option("--opset", arguments_.opset, "By default 20")->check(CLI::Range(9, 25));
    add_model_options(exporting);

    add_command("tune", "Choose the fastest kernels here, and save the choices", tune)
        .add_option("-o,--output", arguments_.output, "Write to this file, not the engine's own");

    CLI::App& listing = add_bare_command("ops", "List the supported operators", list_operators);
    listing.add_option("--target", arguments_.options.target, "Only those that this target takes")
        ->check(kTarget);
    add_list(listing, "--plugin", arguments_.options.plugins,
             "A library of converters to list too");

    add_bare_command("doctor", "List the devices and libraries found, and what to install", doctor)
        .add_option("--python-sections", arguments_.python_sections)
        ->group("");
  }

  int execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      if (command_ == nullptr)
        throw CLI::RequiredError(
            "A command (build, run, bench, inspect, verify, evaluate, export, tune, ops or "
            "doctor)");
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kSuccess : kBadUsage;
    }
    if (verbosity_ > 0 && !arguments_.options.log_level) {
      constexpr std::array kLevels{LogLevel::info, LogLevel::verbose, LogLevel::debug};
      arguments_.options.log_level = kLevels[std::min<std::size_t>(verbosity_, kLevels.size()) - 1];
    }
    check_report_files(arguments_);
    const Report report = run_with_progress();
    const std::string text =
        json_ ? report.json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"
              : report.text;
    TK_REQUIRE(
        Error,
        std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0,
        "cannot write to standard output");
    if (report.write_files) report.write_files();
    return report.ok ? kSuccess : kFailure;
  }

 private:
  using Command = Report (*)(const Arguments&);

  Report run_with_progress() const {
    std::optional<ProgressLine> line;
    if (arguments_.progress >= 0 && Log(arguments_.options).shows(LogLevel::warning)) {
      line.emplace(STDERR_FILENO);
    }
    return command_(arguments_);
  }

  template <class E, class Field>
  static void add_choice(CLI::App& app, const std::string& name, Field& field, const char* help) {
    const auto names = enum_names(E{});
    app.add_option_function<std::string>(
           name, [&field, name](const std::string& text) { field = parse_enum<E>(text, name); },
           help)
        ->check(CLI::IsMember(std::vector<std::string>(names.begin(), names.end())));
  }

  CLI::App& add_bare_command(const std::string& name, const std::string& help, Command command) {
    CLI::App& app = *app_.add_subcommand(name, help);
    app.callback([this, command] { command_ = command; });
    app.add_flag_callback(
        "--json", [this] { json_ = true; }, "Print the result as JSON");
    return app;
  }

  /// A command that works on an engine file.
  CLI::App& add_command(const std::string& name, const std::string& help, Command command) {
    CLI::App& app = add_bare_command(name, help, command);
    Options& options = arguments_.options;
    const bool builds = command == build;
    const bool exports = command == export_onnx;
    app.add_option(builds || exports ? "model" : "engine", arguments_.engine,
                   builds    ? "An ONNX file, or MXNet's -symbol.json"
                   : exports ? "An ONNX file, MXNet's -symbol.json, or an engine file"
                             : "The engine file")
        ->required();
    app.add_option("--target", options.target,
                   builds    ? "By default the GPU if there is one"
                   : exports ? "Such as tensorrt:8.6, to write that release's partitions"
                             : "By default the one that the engine was built for")
        ->check(kTarget);
    if (command != inspect && !exports) {
      app.add_option("--device", options.device, "The GPU's index")->check(at_least(0));
      add_choice<Tune>(app, "--tune", options.tune, "How long to search for fast kernels");
      app.add_option("--threads", options.threads, "CPU threads; by default one for each core")
          ->check(at_least(0));
      app.add_option("--cache-dir", options.cache_dir, "Where tuning results and kernels are kept");
    }
    add_list(app, "--plugin", options.plugins, "A library of custom kernels and converters");
    add_choice<LogLevel>(app, "--log-level", options.log_level, "What to log on standard error");
    app.add_flag_function(
        "-v,--verbose", [this](std::int64_t count) { verbosity_ = count; },
        "Log more: -v is info, -vv verbose and -vvv debug");
    return app;
  }

  static void add_list(CLI::App& app, const std::string& name, std::vector<std::string>& list,
                       const std::string& help) {
    app.add_option(name, list, help + "; may be repeated")->allow_extra_args(false);
  }

  void add_model_options(CLI::App& app) {
    BuildOptions& model = arguments_.build;
    add_list(app, "--shape", arguments_.shapes, "An input's sizes, as in x=1..32,3,224,224");
    add_list(app, "--type", arguments_.types, "An MXNet input's type, as in x=float16");
    add_choice<Precision>(app, "--precision", model.precision, "By default the model's own");
    add_list(app, "--precision-overrides", arguments_.precision_overrides,
             "Another precision for a node or an operator, as in Softmax=fp32");
    add_list(app, "--calibration", arguments_.calibration,
             "Samples for INT8 or a tolerance: a .npy file, or a .npz file by input name");
    add_choice<CalibrationMethod>(app, "--calibration-method", model.calibration_method,
                                  "How INT8 finds an activation's range; by default percentile");
    app.add_option("--tolerance", model.tolerance,
                   "Pin nodes to FP32 until the samples' relative error is below this");
    app.add_option_function<std::string>(
        "--params", [&model](const std::string& path) { model.params = path; },
        "MXNet's weights; by default the .params file with the symbol's prefix");
    add_list(app, "--outputs", model.outputs, "A value at which to cut the graph");
    add_list(app, "--output-names", model.output_names, "Another name for the next result");
    app.add_flag("--strict-nan", model.strict_nan, "Keep NaN through fused products and pools");
  }

  /// A command that compares an engine, or the one that a model gives, with a reference.
  CLI::App& add_comparison(const std::string& name, const std::string& help, Command command) {
    CLI::App& app = add_command(name, help, command);
    app.get_option("engine")->description("The engine file, or a model to build one from");
    app.add_option("--model", arguments_.model, "The model that the engine was built from");
    app.add_option("--reference", arguments_.reference,
                   "A .npz file of the framework's results; with none, this is a self-check");
    add_page_options(app);
    add_model_options(app);
    return app;
  }

  void add_evaluation_options(CLI::App& app) {
    verification::EvaluationOptions& options = arguments_.evaluation;
    verification::ImageOptions& images = arguments_.images;
    app.add_option(
           "dataset", arguments_.dataset,
           "A .npz file of inputs and labels, or a folder with one of images for each class")
        ->required();
    app.add_option("--metric", options.metric, "The one that is judged")
        ->check(CLI::IsMember({"top1", "top5"}))
        ->capture_default_str();
    app.add_option("--output", options.output, "The output with the scores; by default the first");
    app.add_option("--max-drop", options.max_drop, "How much worse the engine's metric may be")
        ->check(CLI::NonNegativeNumber)
        ->capture_default_str();
    app.add_option("--min-agreement", options.min_agreement, "The least share of equal predictions")
        ->check(CLI::Range(0.0, 1.0));
    app.add_option("--worst", options.worst, "How many of the worst samples to list")
        ->check(at_least(0))
        ->capture_default_str();
    app.add_option("--batch-size", arguments_.batch, "Samples to read at a time")
        ->check(at_least(1));
    app.add_flag("--progress,!--no-progress", arguments_.progress,
                 "Show a progress bar; by default on a terminal");
    app.add_option("--resize", images.resize,
                   "An image's shorter side, before its centre is cut out");
    app.add_option("--scale", images.scale, "A pixel's factor; by default 1/255 for floats");
    app.add_option("--mean", images.mean, "To subtract then, as in 0.485,0.456,0.406")
        ->delimiter(',')
        ->allow_extra_args(false);
    app.add_option("--std", images.std, "To divide by then")
        ->delimiter(',')
        ->allow_extra_args(false);
    app.add_flag("--bgr", images.bgr, "Put the blue channel first");
  }

  void add_page_options(CLI::App& app) {
    CLI::Option* html = app.add_option("--html", arguments_.html, "Also write a page to this file");
    app.add_option("--source", arguments_.sources,
                   "A Python file of the model, to quote on the page; may be repeated")
        ->allow_extra_args(false)
        ->check(CLI::ExistingFile)
        ->needs(html);
  }

  void add_inputs(CLI::App& app) {
    app.add_option("inputs", arguments_.inputs, ".npy or .npz files, in order or as name=file");
  }

  CLI::App app_{"Builds, runs, times and inspects TensorKiln engines.", "tensorkiln"};
  Arguments arguments_;
  Command command_ = nullptr;
  std::int64_t verbosity_ = 0;
  bool json_ = false;
};

}  // namespace
}  // namespace tensorkiln::cli

int main(int argc, char** argv) {
  using namespace tensorkiln::cli;
  try {
    return CommandLine().execute(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tensorkiln: %s\n", error.what());
    return dynamic_cast<const UsageError*>(&error) != nullptr ? kBadUsage : kFailure;
  }
}
