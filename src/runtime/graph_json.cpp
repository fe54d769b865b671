#include "runtime/graph_json.h"

#include <bit>
#include <charconv>
#include <nlohmann/json.hpp>

#include "support/limits.h"

namespace tensorkiln {
namespace {

using Json = nlohmann::json;

Json encode(const Shape& shape) {
  return map(shape, [](const Dim& dim) { return dim.encode(); });
}

Shape decode_shape(const Json& json, const Graph& graph) {
  return map(json.get<std::vector<Ints>>(),
             [&](const Ints& program) { return Dim::decode(program, graph.symbols); });
}

DType decode_dtype(const Json& json) {
  return parse_enum<DType>(json.get<std::string>(), "a type");
}

Json encode(const Type& type) {
  return {{"dtype", enum_name(type.dtype)}, {"shape", encode(type.shape)}};
}

Type decode_type(const Json& json, const Graph& graph) {
  return {decode_dtype(json.at("dtype")), decode_shape(json.at("shape"), graph)};
}

/// All but the symbols and origins, which a body shares with the outermost graph.
Json encode_contents(const Graph& graph, WeightWriter& weights);

struct Decoder {
  const WeightReader& weights;
  int depth = 0;  ///< Of the bodies that are being read.

  void read_contents(const Json& json, Graph& graph) const;
  void add_node(const Json& node, Graph& graph) const;
  Attribute attribute(const std::string& kind, const Json& value, const Graph& graph) const;
};

/// Gives an attribute's kind and value.
struct AttributeEncoder {
  using Result = std::pair<const char*, Json>;

  WeightWriter& weights;

  Result operator()(bool value) const { return {"bool", value}; }
  Result operator()(std::int64_t value) const { return {"int", value}; }
  // JSON has no infinity or NaN, so a double goes by its bits.
  Result operator()(double value) const { return {"double", std::bit_cast<std::uint64_t>(value)}; }
  Result operator()(const std::string& value) const { return {"string", escape_bytes(value)}; }
  Result operator()(const Ints& value) const { return {"ints", value}; }
  Result operator()(const Dim& value) const { return {"dim", value.encode()}; }
  Result operator()(const Shape& value) const { return {"shape", encode(value)}; }
  Result operator()(const Types& value) const {
    return {"types", map(value, [](const Type& type) { return encode(type); })};
  }
  Result operator()(const Body& value) const { return {"body", encode_contents(*value, weights)}; }
};

Attribute Decoder::attribute(const std::string& kind, const Json& value, const Graph& graph) const {
  if (kind == "bool") return value.get<bool>();
  if (kind == "int") return value.get<std::int64_t>();
  if (kind == "double") return std::bit_cast<double>(value.get<std::uint64_t>());
  if (kind == "string") return unescape_bytes(value);
  if (kind == "ints") return value.get<Ints>();
  if (kind == "dim") return Dim::decode(value.get<Ints>(), graph.symbols);
  if (kind == "shape") return decode_shape(value, graph);
  if (kind == "types")
    return map(value, [&](const Json& type) { return decode_type(type, graph); });
  TK_REQUIRE(FormatError, kind == "body", "unknown kind of attribute '{}'", kind);
  TK_REQUIRE(FormatError, depth < limits::kNesting, "bodies nest more than {} deep",
             limits::kNesting);
  auto body = std::make_shared<Graph>();
  body->symbols = graph.symbols;
  body->origins = graph.origins;
  Decoder{weights, depth + 1}.read_contents(value, *body);
  return body;
}

Json encode(const Node& node, WeightWriter& weights) {
  Json attributes = Json::array();
  for (const auto& [name, attribute] : node.op.attributes()) {
    const auto [kind, value] = std::visit(AttributeEncoder{weights}, attribute);
    attributes.push_back(Json::array({name, kind, value}));
  }
  return {{"op", node.op.name()},
          {"attributes", attributes},
          {"inputs", map(node.inputs, [](Value input) { return input.id; })},
          {"origin", node.provenance.origin},
          {"precision", enum_name(node.provenance.precision)}};
}

void Decoder::add_node(const Json& node, Graph& graph) const {
  Attributes attributes;
  for (const Json& item : node.at("attributes")) {
    attributes.emplace_back(item.at(0).get<std::string>(),
                            attribute(item.at(1).get<std::string>(), item.at(2), graph));
  }
  graph.add(Op::make(node.at("op").get<std::string>(), attributes),
            map(node.at("inputs").get<std::vector<int>>(), [](int id) { return Value{id}; }),
            {node.at("origin").get<int>(), decode_dtype(node.at("precision"))});
}

/// The inputs and nodes, in the order that numbered their values.
Json encode_definitions(const Graph& graph, WeightWriter& weights) {
  Json definitions = Json::array();
  auto input = graph.inputs().begin();
  for (Value value{0}; value.id < graph.value_count(); ++value.id) {
    const Node* node = graph.producer(value);
    if (node == nullptr) {
      definitions.push_back(encode(graph.type(value)));
      definitions.back()["input"] = escape_bytes((input++)->name);
    } else if (node->output() == value) {
      definitions.push_back(encode(*node, weights));
    }
  }
  return definitions;
}

Json encode_data(const Graph& graph, WeightWriter& weights) {
  Json data = Json::array();
  for (Value value{0}; value.id < graph.value_count(); ++value.id) {
    if (graph.data(value) == nullptr) continue;
    const StoredTensor stored = weights.add(*graph.data(value));
    data.push_back({{"value", value.id},
                    {"dtype", enum_name(stored.dtype)},
                    {"strides", stored.strides},
                    {"section", stored.section}});
  }
  return data;
}

Json encode(const Symbol& symbol) {
  return {{"name", escape_bytes(symbol.name)},
          {"min", symbol.min},
          {"max", symbol.max},
          {"opt", symbol.opt}};
}

Json encode(const Origin& origin) {
  return {{"call", escape_bytes(origin.call)},         {"module", escape_bytes(origin.module)},
          {"file", escape_bytes(origin.file)},         {"line", origin.line},
          {"function", escape_bytes(origin.function)}, {"source", escape_bytes(origin.source)}};
}

Json encode(const Port& output) {
  return {{"name", escape_bytes(output.name)},
          {"value", output.value.id},
          {"overwrites", output.overwrites}};
}

Json encode(const Label& label) {
  return {{"name", escape_bytes(label.name)}, {"value", label.value.id}, {"origin", label.origin}};
}

Json encode(const Assumption& assumption) {
  return {{"margin", assumption.margin.encode()},
          {"text", escape_bytes(assumption.text)},
          {"origin", assumption.origin}};
}

template <class T>
Json encode_each(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(encode(item));
  return list;
}

Json encode_contents(const Graph& graph, WeightWriter& weights) {
  return {{"definitions", encode_definitions(graph, weights)},
          {"data", encode_data(graph, weights)},
          {"assumptions", encode_each(graph.assumptions)},
          {"outputs", encode_each(graph.outputs)}};
}

void Decoder::read_contents(const Json& json, Graph& graph) const {
  for (const Json& item : json.at("definitions")) {
    if (item.contains("input")) {
      graph.add_input(unescape_bytes(item.at("input")), decode_type(item, graph));
    } else {
      add_node(item, graph);
    }
  }
  for (const Json& item : json.at("data")) {
    const Value value{item.at("value").get<int>()};
    const StoredTensor stored{decode_dtype(item.at("dtype")), item.at("strides").get<Ints>(),
                              item.at("section").get<std::int64_t>()};
    graph.set_data(value, weights.get(stored, static_sizes(graph.type(value).shape)));
  }
  for (const Json& output : json.at("outputs")) {
    graph.outputs.push_back({unescape_bytes(output.at("name")),
                             Value{output.at("value").get<int>()},
                             output.at("overwrites").get<int>()});
  }
  for (const Json& item : json.at("assumptions")) {
    graph.assumptions.push_back({Dim::decode(item.at("margin").get<Ints>(), graph.symbols),
                                 unescape_bytes(item.at("text")), item.at("origin").get<int>()});
  }
}

}  // namespace

std::string escape_bytes(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    const auto code = static_cast<unsigned char>(byte);
    text += code >= 0x80 || byte == '%' ? fmt::format("%{:02X}", code) : std::string(1, byte);
  }
  return text;
}

std::string unescape_bytes(const Json& text) {
  const auto& escaped = text.get_ref<const std::string&>();
  std::string bytes;
  for (std::size_t i = 0; i < escaped.size(); ++i) {
    auto code = static_cast<unsigned char>(escaped[i]);
    if (code == '%') {
      const char* digits = escaped.data() + i + 1;
      i += 2;
      TK_REQUIRE(
          FormatError,
          i < escaped.size() && std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2,
          "a malformed escape in '{}'", escaped);
    }
    bytes += static_cast<char>(code);
  }
  return bytes;
}

Json graph_to_json(const Graph& graph, WeightWriter& weights) {
  Json json = encode_contents(graph, weights);
  json["symbols"] = encode_each(graph.symbols);
  json["origins"] = encode_each(graph.origins.list());
  json["labels"] = encode_each(graph.labels);
  return json;
}

Graph graph_from_json(const Json& json, const WeightReader& weights) {
  Graph graph;
  for (const Json& symbol : json.at("symbols")) {
    graph.symbols.push_back(
        {static_cast<int>(graph.symbols.size()), unescape_bytes(symbol.at("name")),
         symbol.at("min").get<std::int64_t>(), symbol.at("max").get<std::int64_t>(),
         symbol.at("opt").get<std::int64_t>()});
  }
  for (const Json& origin : json.at("origins")) {
    const auto text = [&](const char* key) { return unescape_bytes(origin.at(key)); };
    graph.origins.push_back({text("call"), text("module"), text("file"),
                             origin.at("line").get<int>(), text("function"), text("source")});
  }
  verify(graph);  // Sizes rely on their symbols' ranges.
  Decoder{weights}.read_contents(json, graph);
  for (const Json& label : json.value("labels", Json::array())) {
    graph.labels.push_back({unescape_bytes(label.at("name")), Value{label.at("value").get<int>()},
                            label.at("origin").get<int>()});
  }
  return graph;
}

}  // namespace tensorkiln
