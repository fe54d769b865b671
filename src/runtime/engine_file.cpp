#include "runtime/engine_file.h"

#include <nlohmann/json.hpp>

#include "runtime/graph_json.h"

namespace tensorkiln {
namespace {

using Json = nlohmann::json;
using Strings = std::map<std::string, std::string>;

enum Section : std::uint8_t { kManifest, kGraph, kFirstWeight };

Json encode(const Strings& strings) {
  Json object = Json::object();
  for (const auto& [key, value] : strings) object[escape_bytes(key)] = escape_bytes(value);
  return object;
}

Strings decode_strings(const Json& object) {
  Strings strings;
  for (const auto& item : object.items()) {
    strings[unescape_bytes(item.key())] = unescape_bytes(item.value());
  }
  return strings;
}

Json manifest_of(const EngineData& data) {
  return {
      {"written_by", TENSORKILN_VERSION},  {"target", escape_bytes(data.target)},
      {"tf32", data.numerics.tf32},        {"strict_nan", data.numerics.strict_nan},
      {"metadata", encode(data.metadata)}, {"call_structure", escape_bytes(data.call_structure)},
      {"choices", encode(data.choices)}};
}

EngineData decode(const std::shared_ptr<const MappedFile>& file) {
  const Sections sections = read_sections(file->bytes());
  TK_REQUIRE(FormatError, sections.size() >= kFirstWeight, "it has no graph");
  const Json manifest = Json::parse(sections[kManifest]);
  const WeightReader weights{Sections(sections.begin() + kFirstWeight, sections.end()), file};
  EngineData data{graph_from_json(Json::parse(sections[kGraph]), weights),
                  unescape_bytes(manifest.at("target"))};
  verify(data.graph);
  data.numerics.tf32 = manifest.at("tf32").get<bool>();
  data.numerics.strict_nan = manifest.at("strict_nan").get<bool>();
  data.metadata = decode_strings(manifest.at("metadata"));
  data.call_structure = unescape_bytes(manifest.at("call_structure"));
  data.choices = decode_strings(manifest.at("choices"));
  data.min_partition = manifest.value("min_partition", data.min_partition);
  for (const Json& plan : manifest.value("foreign_plans", Json::array())) {
    const auto section = plan.at("section").get<std::size_t>();
    TK_REQUIRE(FormatError, section < sections.size(), "a plan is in the missing section {}",
               section);
    data.foreign_plans.push_back(
        {plan.at("digest"), unescape_bytes(plan.at("built_by")), sections[section], file});
  }
  data.file = file;
  return data;
}

}  // namespace

void write_engine_file(const std::filesystem::path& path, const EngineData& data) {
  WeightWriter weights;
  const std::string graph = graph_to_json(data.graph, weights).dump();
  Sections sections{{}, graph};
  sections.insert(sections.end(), weights.sections().begin(), weights.sections().end());
  Json manifest = manifest_of(data);
  manifest["min_partition"] = data.min_partition;
  for (const ForeignPlan& plan : data.foreign_plans) {
    manifest["foreign_plans"].push_back({{"digest", plan.digest},
                                         {"built_by", escape_bytes(plan.built_by)},
                                         {"section", sections.size()}});
    sections.push_back(plan.bytes);
  }
  const std::string manifest_text = manifest.dump();
  sections[kManifest] = manifest_text;
  write_sections(path, sections);
}

EngineData read_engine_file(const std::filesystem::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  try {
    return decode(file);
  } catch (const Error& error) {
    fail<FormatError>("cannot load {}: {}", path.string(), error.what());
  } catch (const Json::exception& error) {
    fail<FormatError>("cannot load {}: its content is malformed: {}", path.string(), error.what());
  }
}

}  // namespace tensorkiln
