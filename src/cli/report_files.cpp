#include "cli/report_files.h"

#include <filesystem>

#include "report/python_file.h"
#include "report/timing.h"
#include "support/file.h"

namespace tensorkiln::cli {
namespace {

void check_report_file(std::string_view option, const std::string& path,
                       const std::vector<std::string>& others) {
  namespace fs = std::filesystem;
  if (path.empty()) return;
  std::error_code ignored;
  TK_REQUIRE(UsageError, fs::is_directory(fs::absolute(path).parent_path(), ignored),
             "{}: the folder of {} does not exist", option, path);
  TK_REQUIRE(UsageError, !fs::is_directory(path, ignored), "{}: {} is a folder", option, path);
  const auto in_full = [&](const fs::path& each) {
    return fs::weakly_canonical(fs::absolute(each, ignored), ignored);
  };
  for (const std::string& other : others) {
    TK_REQUIRE(UsageError, in_full(path) != in_full(other) && !fs::equivalent(path, other, ignored),
               "{} would replace {}; give it a file of its own", option, other);
  }
}

}  // namespace

void check_report_files(const Arguments& arguments) {
  std::vector<std::string> used{arguments.engine, arguments.model, arguments.reference,
                                arguments.dataset, arguments.build.params};
  for (const auto* list : {&arguments.sources, &arguments.calibration, &arguments.inputs,
                           &arguments.options.plugins}) {
    used.insert(used.end(), list->begin(), list->end());
  }
  for (const std::string& input : arguments.inputs) {
    used.push_back(input.substr(input.find('=') + 1));
  }
  check_report_file("--html", arguments.html, used);
  used.push_back(arguments.html);
  check_report_file("--chrome-trace", arguments.chrome_trace, used);
}

void write_page(const Arguments& arguments, const std::shared_ptr<const CompiledModel>& model,
                report::Findings findings, const Tensors* samples) {
  if (arguments.html.empty()) return;
  findings.title = std::filesystem::path(arguments.engine).filename();
  for (const std::string& path : arguments.sources) {
    findings.sources.push_back({path, report::read_python_file(path)});
  }
  if (samples != nullptr) findings.profile = to_json(report::profile_samples(model, *samples));
  write_atomically(arguments.html, {report::make_page(*model, findings)});
}

}  // namespace tensorkiln::cli
