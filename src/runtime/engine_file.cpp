#include "runtime/engine_file.h"

#include <nlohmann/json.hpp>

#include "runtime/graph_json.h"
#include "support/limits.h"
#include "support/mapped_owner.h"
#include "support/version.h"

namespace tensorkiln {
namespace {

using Json = nlohmann::json;
using Strings = std::map<std::string, std::string>;

enum Section : std::uint8_t { kManifest, kGraph, kFirstWeight };

/// The library parses any depth, but copies and compares by recursion.
Json parse_shallow(std::string_view text) {
  constexpr int kDeepest = 8 * limits::kNesting;
  int depth = 0;
  bool is_quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') is_quoted = !is_quoted;
    if (is_quoted) continue;
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') depth = std::max(depth - 1, 0);
    TK_REQUIRE(FormatError, depth <= kDeepest, "its content is nested more than {} deep", kDeepest);
  }
  return Json::parse(text);
}

/// A saved graph has been folded, and planning relies on it.
void expect_folded(const Graph& graph) {
  const auto expect_data = [&](Value value) {
    TK_REQUIRE(FormatError, !graph.is_constant(value) || graph.data(value) != nullptr,
               "the constant %{} has no data", value.id);
  };
  for (const Node& node : graph.nodes()) {
    if (graph.is_constant(node)) continue;
    for (const Value input : node.inputs) expect_data(input);
  }
  for (const Port& output : graph.outputs) expect_data(output.value);
}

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

/// A later release may add operators and attributes without changing the format.
Graph read_graph(std::string_view text, const WeightReader& weights, const Json& manifest) {
  try {
    return graph_from_json(parse_shallow(text), weights);
  } catch (const Error& error) {
    const std::string writer = manifest.value("written_by", TENSORKILN_VERSION);
    if (Version(writer) <= Version(TENSORKILN_VERSION)) throw;
    fail<FormatError>("{}. TensorKiln {} wrote it, and this is {}; upgrade it", error.what(),
                      writer, TENSORKILN_VERSION);
  }
}

EngineData decode(const std::shared_ptr<const MappedFile>& file) {
  const Sections sections = read_sections(file->bytes());
  TK_REQUIRE(FormatError, sections.size() >= kFirstWeight, "it has no graph");
  const Json manifest = parse_shallow(sections[kManifest]);
  const WeightReader weights{Sections(sections.begin() + kFirstWeight, sections.end()),
                             MappedOwner::of(file)};
  EngineData data{read_graph(sections[kGraph], weights, manifest),
                  unescape_bytes(manifest.at("target"))};
  verify(data.graph);
  expect_folded(data.graph);
  data.numerics.tf32 = manifest.at("tf32").get<bool>();
  data.numerics.strict_nan = manifest.at("strict_nan").get<bool>();
  data.metadata = decode_strings(manifest.at("metadata"));
  data.call_structure = unescape_bytes(manifest.at("call_structure"));
  data.architecture = unescape_bytes(manifest.value("architecture", Json("")));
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
  manifest["architecture"] = escape_bytes(data.architecture);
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
