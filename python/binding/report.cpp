#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "model.h"
#include "report/page.h"
#include "support/file.h"
#include "support/progress.h"
#include "support/progress_line.h"
#include "tensors.h"

namespace tensorkiln::python {
namespace {

/// `reports` is a JSON object of those that there are.
void save_page(const Model& model, const nb::bytes& path, const nb::bytes& title,
               const std::vector<std::pair<nb::bytes, nb::bytes>>& sources,
               const std::string& reports) {
  report::Json found = report::Json::parse(reports);
  const auto take = [&](const char* name) { return std::move(found[name]); };
  report::Findings findings{.title = to_string(title),
                            .profile = take("profile"),
                            .benchmark = take("benchmark"),
                            .verification = take("verification"),
                            .evaluation = take("evaluation")};
  for (const auto& [name, text] : sources) {
    findings.sources.push_back({to_string(name), to_string(text)});
  }
  const std::string file = to_string(path);
  const nb::gil_scoped_release unlocked;
  write_atomically(file, {report::make_page(*model.compiled, findings)});
}

}  // namespace

void bind_report(nb::module_& module) {
  module.def("save_page", save_page);
  module.def("write_atomically", [](const nb::bytes& path, const nb::bytes& contents) {
    write_atomically(to_string(path), {std::string_view(contents.c_str(), contents.size())});
  });
  module.def("call_with_progress", [](int descriptor, const nb::callable& work) {
    const ProgressLine line(descriptor);
    return work();
  });
  module.def("report_stage", [](std::string_view stage) { report_progress(stage, 0, 0); });
  module.def("make_way_for_log", &ProgressLine::make_way);
}

}  // namespace tensorkiln::python
