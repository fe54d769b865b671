#include "cli/command.h"
#include "compiler/plugins/loader.h"
#include "compiler/support_table.h"
#include "targets/tensorrt/release.h"

namespace tensorkiln::cli {

Report list_operators(const Arguments& arguments) {
  const std::string& wanted = arguments.options.target;
  Report report{"", Json::array()};
  load_plugins(arguments.options.plugins);
  const bool is_tensorrt = tensorrt::is_target(wanted);
  for (const SupportRow& entry : is_tensorrt ? tensorrt_table(wanted) : support_table()) {
    const Condition& condition = entry.condition;
    const bool is_for_another = !condition.target.empty() && condition.target != wanted;
    if (wanted != "auto" && !is_tensorrt && is_for_another) continue;
    Json versions = Json::object();
    for (const auto& item : condition.versions) versions[item.first] = item.second.text();
    report.json.push_back({{"name", entry.key},
                           {"frontend", entry.frontend},
                           {"target", condition.target.empty() ? Json() : Json(condition.target)},
                           {"versions", versions},
                           {"user", entry.author == Author::user}});
    std::string limits = condition.text();
    if (!entry.limits.empty()) limits += fmt::format("; only {}", fmt::join(entry.limits, "; "));
    if (is_tensorrt) report.json.back()["limits"] = entry.limits;
    report.text += limits.empty() ? entry.key + "\n" : fmt::format("{} ({})\n", entry.key, limits);
  }
  return report;
}

}  // namespace tensorkiln::cli
