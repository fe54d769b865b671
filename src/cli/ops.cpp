#include "cli/command.h"
#include "frontends/aten/call.h"

namespace tensorkiln::cli {

Report list_operators(const Arguments& arguments) {
  const std::string& wanted = arguments.options.target;
  Report report{"", Json::array()};
  for (const auto& entry : frontends::aten::converters().entries()) {
    const Condition& condition = entry.condition;
    if (wanted != "auto" && !condition.target.empty() && condition.target != wanted) continue;
    Json versions = Json::object();
    for (const auto& item : condition.versions) versions[item.first] = item.second.text();
    report.json.push_back({{"name", entry.key},
                           {"frontend", "aten"},
                           {"target", condition.target.empty() ? Json() : Json(condition.target)},
                           {"versions", versions}});
    const std::string limits = condition.text();
    report.text += limits.empty() ? entry.key + "\n" : fmt::format("{} ({})\n", entry.key, limits);
  }
  return report;
}

}  // namespace tensorkiln::cli
