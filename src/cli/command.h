#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "tensorkiln/compile.h"
#include "tensorkiln/error.h"
#include "verify/options.h"

namespace tensorkiln::cli {

/// The arguments make no sense, whatever the files hold.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// What the command line says. Each command reads the fields that it has options for.
struct Arguments {
  std::string engine;  ///< Or the model, for the commands that take one.
  Options options;
  BuildOptions build;  ///< Only what it adds to `options`.
  std::vector<std::string> inputs;
  std::string output;
  std::vector<std::string> shapes;
  std::vector<std::string> types;
  std::vector<std::string> metadata;
  std::vector<std::string> precision_overrides;
  std::vector<std::string> calibration;
  std::optional<int> opset;
  int warmup = 10;
  int runs = 100;
  // For the comparisons.
  std::string model;
  std::string reference;
  std::string reproducer;
  std::string dataset;
  verification::EvaluationOptions evaluation;
  verification::ImageOptions images;
  std::optional<int> batch;
  int progress = 0;  ///< Above 0 for a bar, and below for none.
  bool profile = false;
  std::string html;
  std::vector<std::string> sources;
  std::string chrome_trace;
  /// For `doctor`, in JSON: what the Python package found.
  std::string python_sections = "{}";
};

using Json = nlohmann::ordered_json;

/// A command's result, for people and for programs.
struct Report {
  std::string text;
  Json json;
  bool ok = true;  ///< False for a mismatch, which is a failure too.
  /// It runs once the result is printed, so that a failure to write loses nothing.
  std::function<void()> write_files = {};
};

Report build(const Arguments& arguments);
Report run(const Arguments& arguments);
Report bench(const Arguments& arguments);
Report inspect(const Arguments& arguments);
Report export_onnx(const Arguments& arguments);
Report verify(const Arguments& arguments);
Report evaluate(const Arguments& arguments);
Report tune(const Arguments& arguments);
Report list_operators(const Arguments& arguments);
Report doctor(const Arguments& arguments);

}  // namespace tensorkiln::cli
