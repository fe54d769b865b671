#include "cli/command.h"
#include "compiler/compiler.h"
#include "targets/cpu/survey.h"
#include "targets/cuda/survey.h"

namespace tensorkiln::cli {
namespace {

Json make_section(const std::string& obstacle, const std::vector<Finding>& findings) {
  Json section{{"ready", obstacle.empty()}, {"obstacle", obstacle}, {"parts", Json::object()}};
  for (const Finding& each : findings) {
    section["parts"][each.name] = {{"found", each.found}, {"text", each.text}};
  }
  return section;
}

std::string section_text(const std::string& name, const Json& section) {
  const std::string obstacle = section.at("obstacle");
  std::string parts;
  bool is_explained = obstacle.empty();
  for (const auto& item : section.at("parts").items()) {
    const std::string text = item.value().at("text");
    is_explained |= text == obstacle;
    parts += fmt::format("  {:<13} {}{}\n", item.key(),
                         item.value().at("found") ? "" : "missing: ", text);
  }
  return fmt::format("\n{}: {}{}\n{}", name, obstacle.empty() ? "ready" : "not ready",
                     is_explained ? "" : ": " + obstacle, parts);
}

}  // namespace

Report doctor(const Arguments& arguments) {
  Json sections{{"cpu", make_section(target_obstacle("cpu", arguments.options), cpu::survey())},
                {"cuda", make_section(target_obstacle("cuda", arguments.options), cuda::survey())},
                {"tensorrt",
                 make_section("it runs only from Python; ask `python -m tensorkiln doctor`", {})}};
  try {
    sections.update(Json::parse(arguments.python_sections));
    std::string text = "TensorKiln " TENSORKILN_VERSION "\n";
    for (const auto& item : sections.items()) text += section_text(item.key(), item.value());
    return {text, {{"version", TENSORKILN_VERSION}, {"sections", sections}}};
  } catch (const Json::exception& error) {
    throw UsageError(fmt::format("--python-sections: {}", error.what()));
  }
}

}  // namespace tensorkiln::cli
