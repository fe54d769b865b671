#include "verify/evaluation_report.h"

#include <nlohmann/json.hpp>

#include "support/algorithms.h"
#include "support/table.h"

namespace tensorkiln::verification {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

std::string or_blank(const std::optional<std::int64_t>& value) {
  return value ? std::to_string(*value) : "";
}

}  // namespace

Json to_json(const EvaluationReport& report) {
  const auto metrics = map(report.metrics, [](const MetricReport& metric) {
    return Json{{"name", metric.name},
                {"engine", metric.engine},
                {"reference", metric.reference},
                {"difference", metric.engine - metric.reference},
                {"interval", or_null(metric.interval)}};
  });
  const auto worst = map(report.worst, [](const SampleReport& sample) {
    return Json{{"index", sample.index},
                {"name", sample.name},
                {"error", sample.error},
                {"label", or_null(sample.label)},
                {"engine_class", or_null(sample.engine_class)},
                {"reference_class", or_null(sample.reference_class)}};
  });
  return {{"ok", report.ok()},
          {"reference", report.reference},
          {"self_check", report.is_self_check},
          {"samples", report.samples},
          {"metrics", metrics},
          {"agreement", or_null(report.agreement)},
          {"mean_error", report.mean_error},
          {"largest_error", report.largest_error},
          {"worst", worst},
          {"failures", report.failures}};
}

std::string to_text(const EvaluationReport& report) {
  std::string text = fmt::format("{} samples, {}against {}\n\n", report.samples,
                                 report.is_self_check ? "a self-check " : "", report.reference);
  std::vector<std::vector<std::string>> rows{
      {"metric", "engine", "reference", "difference", "95% interval"}};
  for (const MetricReport& metric : report.metrics) {
    const auto& range = metric.interval;
    rows.push_back({metric.name, fmt::format("{:#.4g}", metric.engine),
                    fmt::format("{:#.4g}", metric.reference),
                    fmt::format("{:+.3g}", metric.engine - metric.reference),
                    range ? fmt::format("{:+.2g} to {:+.2g}", range->first, range->second) : ""});
  }
  if (!report.metrics.empty()) text += table(rows) + "\n";
  if (report.agreement) text += fmt::format("Agreement: {:.2f}%\n", 100 * *report.agreement);
  if (report.only_judged) {
    text += fmt::format("Only '{}' is judged. The error below is that of the worst output.\n",
                        *report.only_judged);
  }
  text += fmt::format("Relative error of a sample: mean {:.1e}, largest {:.1e}\n\n",
                      report.mean_error, report.largest_error);
  rows = {{"worst samples", "error", "label", "engine", "reference"}};
  for (const SampleReport& sample : report.worst) {
    rows.push_back({fmt::format("{} {}", sample.index, sample.name),
                    fmt::format("{:.1e}", sample.error), or_blank(sample.label),
                    or_blank(sample.engine_class), or_blank(sample.reference_class)});
  }
  if (!report.worst.empty()) text += table(rows) + "\n";
  return text + fmt::format("{}{}{}\n", report.is_self_check ? "Self-check " : "",
                            report.ok() ? "OK" : "FAILED: ", fmt::join(report.failures, "; "));
}

}  // namespace tensorkiln::verification
