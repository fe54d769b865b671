#include "cli/command.h"
#include "compiler/plugins/loader.h"
#include "compiler/support_table.h"

namespace tensorkiln::cli {

Report list_operators(const Arguments& arguments) {
  const std::string& wanted = arguments.options.target;
  Report report{"", Json::array()};
  load_plugins(arguments.options.plugins);
  for (const SupportRow& entry : support_table()) {
    const Condition& condition = entry.condition;
    if (wanted != "auto" && !condition.target.empty() && condition.target != wanted) continue;
    Json versions = Json::object();
    for (const auto& item : condition.versions) versions[item.first] = item.second.text();
    report.json.push_back({{"name", entry.key},
                           {"frontend", entry.frontend},
                           {"target", condition.target.empty() ? Json() : Json(condition.target)},
                           {"versions", versions},
                           {"user", entry.author == Author::user}});
    const std::string limits = condition.text();
    report.text += limits.empty() ? entry.key + "\n" : fmt::format("{} ({})\n", entry.key, limits);
  }
  return report;
}

}  // namespace tensorkiln::cli
