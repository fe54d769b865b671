#include "report/page.h"

#include <string_view>

#include "compiler/report.h"
#include "compiler/targets.h"
#include "profile/work.h"
#include "report/flow.h"

namespace tensorkiln::report {
namespace {

/// The files of `page/` as one text, with kDataMark where the data goes.
constexpr std::string_view kTemplate =
#include "page_template.inc"
    ;
constexpr std::string_view kDataMark = "{{data}}";

/// Inside a script element only "<" can start markup, and JSON has that only in strings.
std::string as_script_text(const Json& data) {
  std::string text;
  for (const char c : data.dump(-1, ' ', true, Json::error_handler_t::replace)) {
    if (c == '<') {
      text += "\\u003c";
    } else {
      text += c;
    }
  }
  return text;
}

Json encode_nodes(const Flow& flow, const CompiledModel& model, const Json& profile) {
  const BuiltModel* built = model.if_built();
  const std::vector<std::string> names =
      built != nullptr ? built->kernels() : std::vector<std::string>();
  std::map<std::int64_t, const Json*> timed;
  for (const Json& kernel : profile) timed[kernel.at("index")] = &kernel;

  Json nodes = Json::array();
  for (const FlowNode& node : flow.nodes) {
    Json json{{"kind", node.kind},      {"work", node.work},     {"result", node.result},
              {"target", node.target},  {"calls", node.origins}, {"fallback", node.is_fallback},
              {"reads", node.reads},    {"depth", node.depth},   {"arena", node.arena_bytes},
              {"held", node.held_bytes}};
    if (const Step* step = node.step) {
      json["index"] = node.kernel;
      json["op"] = step->op ? step->op->name() : "";
      json["precision"] = enum_name(step->op ? step->precision : step->output.dtype);
      json["operations"] = count_operations(*step, *node.tuned);
      json["bytes"] = count_bytes(*step, *node.tuned);
      if (built != nullptr) json["kernel"] = names[node.kernel];
    }
    if (const auto found = timed.find(node.kernel);
        found != timed.end() && found->second->at("work") == node.work) {
      for (const char* key : {"microseconds", "operations", "bytes", "bound", "efficiency",
                              "compute_microseconds", "memory_microseconds"}) {
        json[key] = found->second->at(key);
      }
      timed.erase(found);
    }
    nodes.push_back(std::move(json));
  }
  TK_REQUIRE(InputError, timed.empty(),
             "the profile is of another engine: this has no kernel {} ({})", timed.begin()->first,
             timed.begin()->second->at("work").get<std::string>());
  return nodes;
}

Json encode_memory(const Flow& flow, const CompiledModel& model) {
  const Placement placement = largest_placement(model);
  const BuiltModel* built = model.if_built();
  const auto buffers = map(flow.buffers, [](const FlowBuffer& buffer) {
    return Json::array({buffer.first, buffer.last, buffer.offset, buffer.bytes});
  });
  return {{"weights", weight_bytes(model)},
          {"arena", placement.bytes},
          {"peak", placement.peak_alive},
          {"workspace", built != nullptr ? Json(built->workspace_bytes()) : Json()},
          {"buffers", buffers}};
}

Json encode_calls(const CompiledModel& model, const Listing& listing) {
  const std::vector<std::string> fates = describe_fates(model);
  Json calls = Json::array();
  for (const Origin& call : model.graph().origins) {
    calls.push_back({{"operator", call.call},
                     {"module", call.module},
                     {"row", listing.row_of(call)},
                     {"fate", fates[calls.size()]}});
  }
  return calls;
}

/// Gives each call of a verification its row in place of its path.
Json with_rows(Json verification, const Listing& listing) {
  const auto place = [&](Json& call) {
    if (call.is_null()) return;
    call["row"] = listing.row_of({call.at("operator"), call.at("module"), call.at("file"),
                                  call.at("line"), call.at("function"), call.at("source")});
    for (const char* key : {"file", "function", "source", "group"}) call.erase(key);
  };
  if (verification.is_null()) return verification;
  for (Json& call : verification.at("operators")) place(call);
  place(verification.at("first_divergence"));
  place(verification.at("first_non_finite"));
  return verification;
}

}  // namespace

std::string make_page(const CompiledModel& model, const Findings& findings) {
  const Flow flow = trace_flow(model);
  const auto& calls = model.graph().origins;
  const Listing listing({calls.begin(), calls.end()}, findings.sources);
  const auto encode_row = [](const Listing::Row& row) {
    return Json{{"file", row.file}, {"line", row.line}, {"text", row.text}, {"call", row.call}};
  };
  const auto encode_partition = [&](const Partition& partition) {
    return Json{{"target", partition.target},
                {"calls", partition.origins},
                {"reason", listing.without_folders(partition.reason)}};
  };
  const Json data{{"title", findings.title},
                  {"version", TENSORKILN_VERSION},
                  {"target", target_name(model)},
                  {"device", to_string(model.device())},
                  {"files", listing.file_names()},
                  {"changed_files", listing.changed_files()},
                  {"rows", map(listing.rows(), encode_row)},
                  {"calls", encode_calls(model, listing)},
                  {"nodes", encode_nodes(flow, model, findings.profile)},
                  {"partitions", map(find_partitions(model), encode_partition)},
                  {"memory", encode_memory(flow, model)},
                  {"benchmark", findings.benchmark},
                  {"verification", with_rows(findings.verification, listing)},
                  {"evaluation", findings.evaluation}};
  std::string page(kTemplate);
  return page.replace(page.find(kDataMark), kDataMark.size(), as_script_text(data));
}

}  // namespace tensorkiln::report
