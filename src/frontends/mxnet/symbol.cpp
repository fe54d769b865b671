#include "frontends/mxnet/symbol.h"

#include <nlohmann/json.hpp>

#include "support/algorithms.h"
#include "support/check.h"
#include "support/limits.h"

namespace tensorkiln::frontends::mxnet {
namespace {

using Json = nlohmann::json;

/// Windows PowerShell writes redirected text as UTF-16.
Json parse_json(std::string_view bytes, const Json::parser_callback_t& callback) {
  const bool little = bytes.starts_with("\xff\xfe");
  if (!little && !bytes.starts_with("\xfe\xff")) return Json::parse(bytes, callback);
  std::u16string text;
  for (std::size_t at = 2; at + 1 < bytes.size(); at += 2) {
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    text += static_cast<char16_t>(little ? first | second << 8 : first << 8 | second);
  }
  return Json::parse(text, callback);
}

const Json& field(const Json& object, const char* key, Json::value_t type) {
  const auto found = object.find(key);
  TK_REQUIRE(FormatError, found != object.end(), "'{}' is missing", key);
  TK_REQUIRE(FormatError, found->type() == type, "'{}' must be of type {}; got {}", key,
             Json(type).type_name(), found->type_name());
  return *found;
}

std::vector<Entry> read_entries(const Json& object, const char* key, std::size_t node_count) {
  return map(field(object, key, Json::value_t::array), [&](const Json& entry) {
    TK_REQUIRE(FormatError,
               entry.is_array() && entry.size() >= 2 && entry[0].is_number_unsigned() &&
                   entry[1].is_number_unsigned(),
               "each of '{}' must be [node, output]", key);
    const Entry result{entry[0].get<std::size_t>(), entry[1].get<std::size_t>()};
    TK_REQUIRE(FormatError, result.node < node_count,
               "'{}' refers to node {}, which does not come before it", key, result.node);
    return result;
  });
}

void read_attributes(const Json& node, const char* key, Attributes& attributes) {
  if (!node.contains(key)) return;
  for (const auto& item : field(node, key, Json::value_t::object).items()) {
    // Tools that rewrite a file sometimes leave bare numbers, booleans and lists.
    const Json& value = item.value();
    attributes[item.key()] = value.is_string() ? value.get<std::string>()
                             : value.is_null() ? "None"
                                               : value.dump();
  }
}

SymbolNode read_node(const Json& json, std::size_t index) {
  SymbolNode node;
  Attributes notes;  // The user's own, which only the oldest files keep apart.
  try {
    node.op = field(json, "op", Json::value_t::string);
    node.name = field(json, "name", Json::value_t::string);
    node.inputs = read_entries(json, "inputs", index);
    read_attributes(json, "param", node.attributes);
    for (const char* key : {"attr", "attrs"}) {
      read_attributes(json, key, json.contains("param") ? notes : node.attributes);
    }
  } catch (const FormatError& error) {
    fail<FormatError>("node {}: {}", index, error.what());
  }
  // As in MXNet, a note beats the parameter of its name.
  for (const auto& note : notes) {
    if (node.attributes.contains(note.first)) node.attributes[note.first] = note.second;
  }
  return node;
}

int read_graph_integer(const Json& json, const char* key, int absent) {
  const auto attributes = json.find("attrs");
  if (attributes == json.end() || !attributes->contains(key)) return absent;
  const Json& pair = (*attributes)[key];
  TK_REQUIRE(FormatError, pair.is_array() && pair.size() == 2 && pair[1].is_number_integer(),
             "'{}' must be [\"int\", number]", key);
  return pair[1].get<int>();
}

void upgrade(SymbolFile& symbol) {
  constexpr int kStoresAuxiliaryStates = 900;
  constexpr int kCountsAxesFromTheEnd = 905;
  const std::size_t stored = symbol.nodes.size();
  for (std::size_t i = 0; i < stored; ++i) {
    const std::string op = symbol.nodes[i].op;
    if (symbol.version < kStoresAuxiliaryStates && (op == "BatchNorm" || op == "CuDNNBatchNorm") &&
        symbol.nodes[i].inputs.size() == 3) {
      for (const char* state : {"_moving_mean", "_moving_var"}) {
        symbol.nodes[i].inputs.push_back({symbol.nodes.size(), 0});
        symbol.nodes.push_back({"null", symbol.nodes[i].name + state});
      }
    }
    if (symbol.version < kCountsAxesFromTheEnd && (op == "argmax" || op == "argmin")) {
      std::erase_if(symbol.nodes[i].attributes,
                    [](const auto& item) { return item.first == "axis" && item.second == "-1"; });
    }
  }
}

}  // namespace

SymbolFile parse_symbol(std::string_view bytes) {
  SymbolFile symbol;
  bool in_nodes = false;
  // Each node is taken as soon as it is read, since JSON in memory is many times its text.
  const auto take_nodes = [&](int depth, Json::parse_event_t event, Json& parsed) {
    TK_REQUIRE(FormatError, depth < limits::kNesting, "it is nested too deeply to be a symbol");
    if (depth == 1 && event == Json::parse_event_t::key) in_nodes = parsed == "nodes";
    if (!in_nodes || depth != 2 || event == Json::parse_event_t::object_start) return true;
    TK_REQUIRE(FormatError, event == Json::parse_event_t::object_end,
               "'nodes' must be a list of objects");
    TK_REQUIRE(FormatError, std::ssize(symbol.nodes) < limits::kNodes,
               "it has more than {} nodes, which is the limit", limits::kNodes);
    symbol.nodes.push_back(read_node(parsed, symbol.nodes.size()));
    return false;
  };
  Json json;
  try {
    json = parse_json(bytes, take_nodes);
  } catch (const Json::exception& error) {
    const std::string_view text = error.what();
    const bool is_cut = text.find("unexpected end of input") != std::string_view::npos ||
                        text.find("missing closing quote") != std::string_view::npos;
    const auto* syntax = dynamic_cast<const Json::parse_error*>(&error);
    TK_REQUIRE(FormatError, !is_cut && (syntax == nullptr || syntax->byte <= bytes.size()),
               "it is cut short after {} bytes", bytes.size());
    fail<FormatError>("it is not valid JSON: {:.300}", text.substr(text.find(' ') + 1));
  }
  TK_REQUIRE(FormatError, !symbol.nodes.empty(),
             "it is JSON, but not an MXNet symbol: it has no nodes");
  symbol.heads = read_entries(json, "heads", symbol.nodes.size());
  TK_REQUIRE(FormatError, !symbol.heads.empty(), "it has no outputs");
  symbol.version = read_graph_integer(json, "mxnet_version", symbol.version);
  symbol.numpy_shapes = read_graph_integer(json, "is_np_shape", 0) != 0;
  upgrade(symbol);
  return symbol;
}

}  // namespace tensorkiln::frontends::mxnet
