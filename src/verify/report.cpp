#include "verify/report.h"

#include <nlohmann/json.hpp>

#include "ir/short_place.h"
#include "support/algorithms.h"
#include "support/table.h"

namespace tensorkiln::verification {
namespace {

using Json = nlohmann::ordered_json;

Json encode(const Origin& origin) {
  return {{"operator", origin.call}, {"module", origin.module},     {"file", origin.file},
          {"line", origin.line},     {"function", origin.function}, {"source", origin.source}};
}

Json with_origin(const Origin& origin, const Json& fields) {
  Json json = encode(origin);
  json.update(fields);
  return json;
}

std::string describe(const Origin& origin) {
  if (origin.call.empty()) return "an output";
  const bool has_module = origin.line > 0 && !origin.module.empty();
  return fmt::format("{}{} at {}", origin.call, has_module ? " (" + origin.module + ")" : "",
                     origin.place());
}

std::string short_place(const Origin& origin) {
  if (origin.line == 0) return origin.module;
  return file_and_line(origin) + " " + origin.module;
}

std::string number(double error) { return error == 0 ? "0" : fmt::format("{:.1e}", error); }

std::string values_table(const Report& report) {
  std::vector<std::vector<std::string>> rows{
      {"", "operator", "where", "kernel", "precision", "made", "tolerance", "inherited", "total"}};
  for (const ValueReport& value : report.values) {
    rows.push_back({value.is_at_fault ? "!" : "", value.origin.call, short_place(value.origin),
                    value.kernel, value.precision, number(value.made), number(value.tolerance),
                    number(value.inherited), number(value.error)});
  }
  return table(rows);
}

std::string describe(const NonFinite& found) {
  if (found.is_in_reference) {
    return fmt::format("First NaN, which the reference has too: {}\n", describe(found.origin));
  }
  return fmt::format("First {}: {}\n  The reference is finite there, and reaches {:.6g}.\n",
                     found.is_nan ? "NaN" : "overflow", describe(found.origin), found.largest);
}

std::string describe(const Divergence& found) {
  std::string text = fmt::format(
      "First divergence: {}\n  The error that it makes is {}, and the tolerance {}.\n  Cause: {}. "
      "{}\n",
      describe(found.origin), number(found.error), number(found.tolerance), found.cause,
      found.explanation);
  constexpr std::size_t kMostCallsListed = 8;
  if (found.group.size() < 2) return text;
  text += fmt::format("  It is one of {} calls that were compared together:\n", found.group.size());
  for (std::size_t i = found.group.size() - std::min(found.group.size(), kMostCallsListed);
       i < found.group.size(); ++i) {
    text += fmt::format("    {}\n", describe(found.group[i]));
  }
  return text;
}

}  // namespace

Json to_json(const Report& report) {
  const auto encode_all = [](const std::vector<Origin>& origins) { return map(origins, encode); };
  Json json{{"ok", report.ok()},
            {"reference", report.reference},
            {"self_check", report.is_self_check},
            {"first_divergence", nullptr},
            {"first_non_finite", nullptr},
            {"reproducer", report.reproducer.empty() ? Json() : Json(report.reproducer)},
            {"notes", report.notes}};
  if (const auto& found = report.first_divergence) {
    json["first_divergence"] = with_origin(found->origin, {{"cause", enum_name(found->cause)},
                                                           {"explanation", found->explanation},
                                                           {"error", found->error},
                                                           {"tolerance", found->tolerance},
                                                           {"group", encode_all(found->group)}});
  }
  if (const auto& found = report.first_non_finite) {
    json["first_non_finite"] =
        with_origin(found->origin, {{"kind", found->is_nan ? "nan" : "overflow"},
                                    {"in_reference", found->is_in_reference},
                                    {"largest", found->largest}});
  }
  json["outputs"] = map(report.outputs, [](const OutputReport& output) {
    return Json{{"name", output.name}, {"error", output.error}, {"tolerance", output.tolerance}};
  });
  json["operators"] = map(report.values, [&](const ValueReport& value) {
    return with_origin(value.origin, {{"value", value.name},
                                      {"kernel", value.kernel},
                                      {"type", value.type},
                                      {"precision", value.precision},
                                      {"error", value.error},
                                      {"made", value.made},
                                      {"inherited", value.inherited},
                                      {"tolerance", value.tolerance},
                                      {"at_fault", value.is_at_fault},
                                      {"group", encode_all(value.calls)}});
  });
  return json;
}

std::string to_text(const Report& report) {
  std::string text = values_table(report) + "\n";
  for (const OutputReport& output : report.outputs) {
    text += fmt::format("Output '{}': error {}, tolerance {}\n", output.name, number(output.error),
                        number(output.tolerance));
  }
  for (const std::string& note : report.notes) text += note + "\n";
  if (report.first_non_finite) text += describe(*report.first_non_finite);
  if (report.first_divergence) text += describe(*report.first_divergence);
  if (!report.reproducer.empty()) text += fmt::format("Reproducer: {}\n", report.reproducer);
  text += fmt::format("{}{}: the engine {} with {}; {} values were compared.\n",
                      report.is_self_check ? "Self-check " : "", report.ok() ? "OK" : "FAILED",
                      report.ok() ? "agrees" : "disagrees", report.reference, report.values.size());
  if (report.is_self_check) text += "A self-check cannot find a wrong converter.\n";
  return text;
}

}  // namespace tensorkiln::verification
