// Plain structs to an ONNX file. No other file of the exporter sees Protocol Buffers.

#include <onnx_schema.pb.h>

#include <climits>

#include "export/export.h"
#include "support/file.h"

namespace tensorkiln::onnx_export {
namespace {

namespace schema = onnx_schema;
using namespace frontends::onnx;
using schema::AttributeProto;

/// Shape inference reads small tensors, and so needs them in the model.
constexpr std::int64_t kFewestExternalBytes = 1024;
/// So that a runtime can map each tensor.
constexpr std::int64_t kExternalAlignment = 4096;
constexpr std::array<char, kExternalAlignment> kPadding{};

/// The oldest version of the format that has the opset.
std::int64_t format_version(std::int64_t opset) {
  constexpr std::array kFirstOpsets{9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 3 + std::count_if(kFirstOpsets.begin(), kFirstOpsets.end(),
                           [&](int first) { return first <= opset; });
}

std::int64_t bytes_in(const Tensor& tensor) { return tensor.elements() * bytes_of(tensor.dtype); }

void write_graph(const StoredGraph& graph, const std::string& name, schema::GraphProto& out);

void write_attribute(const std::string& name, const StoredAttribute& value, AttributeProto& out) {
  out.set_name(name);
  if (const auto* integer = std::get_if<std::int64_t>(&value)) {
    out.set_type(AttributeProto::INT);
    out.set_i(*integer);
  } else if (const auto* number = std::get_if<double>(&value)) {
    out.set_type(AttributeProto::FLOAT);
    out.set_f(static_cast<float>(*number));
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    out.set_type(AttributeProto::STRING);
    out.set_s(*text);
  } else if (const auto* integers = std::get_if<Ints>(&value)) {
    out.set_type(AttributeProto::INTS);
    for (const std::int64_t each : *integers) out.add_ints(each);
  } else {
    out.set_type(AttributeProto::GRAPH);
    write_graph(*std::get<std::shared_ptr<const StoredGraph>>(value), name, *out.mutable_g());
  }
}

void write_declaration(const Declaration& declaration, schema::ValueInfoProto& out) {
  out.set_name(declaration.name);
  auto& type = *out.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(declaration.element));
  auto& shape = *type.mutable_shape();
  for (const DeclaredSize& size : declaration.shape.value()) {
    auto& dim = *shape.add_dim();
    if (size.value) dim.set_dim_value(*size.value);
    if (!size.name.empty()) dim.set_dim_param(size.name);
  }
}

void write_graph(const StoredGraph& graph, const std::string& name, schema::GraphProto& out) {
  out.set_name(name);
  for (const Declaration& input : graph.inputs) write_declaration(input, *out.add_input());
  for (const Declaration& output : graph.outputs) write_declaration(output, *out.add_output());
  for (const StoredNode& node : graph.nodes) {
    schema::NodeProto& written = *out.add_node();
    written.set_name(node.name);
    written.set_op_type(node.key.substr(node.key.find("::") + 2));
    for (const std::string& input : node.inputs) written.add_input(input);
    for (const std::string& output : node.outputs) written.add_output(output);
    for (const auto& item : node.attributes) {
      write_attribute(item.first, item.second, *written.add_attribute());
    }
  }
}

class ExternalData {
 public:
  explicit ExternalData(std::filesystem::path model) : path_(std::move(model += ".data")) {}

  void add(const Tensor& dense, schema::TensorProto& out) {
    const auto note = [&](const char* key, const std::string& value) {
      auto& entry = *out.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    const std::int64_t offset = round_up(end_, kExternalAlignment);
    parts_.emplace_back(kPadding.data(), offset - end_);
    parts_.emplace_back(dense.as<char>(), bytes_in(dense));
    alive_.push_back(dense);
    end_ = offset + bytes_in(dense);
    out.set_data_location(schema::TensorProto::EXTERNAL);
    note("location", path_.filename());
    note("offset", std::to_string(offset));
    note("length", std::to_string(bytes_in(dense)));
  }

  void save() const {
    if (!parts_.empty()) write_atomically(path_, parts_);
  }

 private:
  std::filesystem::path path_;
  std::vector<std::string_view> parts_;
  Tensors alive_;
  std::int64_t end_ = 0;
};

}  // namespace

void save(const StoredModel& model, const std::filesystem::path& path,
          std::int64_t most_inline_bytes) {
  schema::ModelProto out;
  const std::int64_t opset = model.opsets.at("onnx");
  out.set_ir_version(format_version(opset));
  out.set_producer_name("TensorKiln");
  out.set_producer_version(TENSORKILN_VERSION);
  auto& import = *out.add_opset_import();
  import.set_domain("");
  import.set_version(opset);
  write_graph(model.graph, "main", *out.mutable_graph());

  std::int64_t total = 0;
  for (const auto& item : model.graph.initializers) total += bytes_in(item.second.data.value());
  ExternalData external(path);
  for (const auto& item : model.graph.initializers) {
    const Tensor& stored = item.second.data.value();
    const Tensor dense = stored.dense(stored.dtype);
    schema::TensorProto& tensor = *out.mutable_graph()->add_initializer();
    tensor.set_name(item.first);
    tensor.set_data_type(static_cast<int>(item.second.element));
    for (const std::int64_t size : dense.sizes) tensor.add_dims(size);
    if (total > most_inline_bytes && bytes_in(dense) >= kFewestExternalBytes) {
      external.add(dense, tensor);
    } else {
      tensor.set_raw_data(std::string(dense.as<char>(), dense.as<char>() + bytes_in(dense)));
    }
  }
  TK_REQUIRE(UnsupportedError, out.ByteSizeLong() <= INT_MAX,
             "cannot write {}: its nodes alone exceed ONNX's 2 GB", path.string());
  const std::string bytes = out.SerializeAsString();
  external.save();  // First, so that no model ever names data that is not there.
  write_atomically(path, {bytes});
}

}  // namespace tensorkiln::onnx_export
