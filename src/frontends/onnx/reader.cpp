#include "frontends/onnx/reader.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx_schema.pb.h>

#include <climits>
#include <cstring>

#include "frontends/onnx/census.h"
#include "frontends/onnx/external_data.h"
#include "support/file.h"
#include "support/limits.h"

namespace tensorkiln::frontends::onnx {
namespace {

namespace io = google::protobuf::io;
namespace schema = onnx_schema;

/// Parses a model with no more than one copy of its weights in memory. Protocol Buffers would keep
/// all of the file's pages, or else grow each tensor's string by doubling. So this steps into the
/// large messages that lead to weights, and hands every other field to the library.
class Parser {
 public:
  explicit Parser(const MappedFile* file) : file_(file) {}

  /// Gives false if the bytes are not such a message.
  template <class Message>
  bool merge(Message& message, std::string_view bytes, int depth = 0) {
    io::CodedInputStream stream = stream_of(bytes);
    for (int start = 0; start < std::ssize(bytes); start = stream.CurrentPosition()) {
      const std::uint32_t tag = stream.ReadTag();
      const bool has_length = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
      int length = 0;
      if (has_length ? !stream.ReadVarintSizeAsInt(&length) || !stream.Skip(length)
                     : !Wire::SkipField(&stream, tag)) {
        is_cut_short_ =
            depth == 0 && (has_length || stream.CurrentPosition() + 2 > std::ssize(bytes));
        return false;
      }
      const std::string_view field = bytes.substr(start, stream.CurrentPosition() - start);
      std::optional<bool> merged;
      if (length >= kChunk && depth < kDeepest) {
        merged = enter(message, Wire::GetTagFieldNumber(tag), field.substr(field.size() - length),
                       depth + 1);
      }
      io::CodedInputStream own = stream_of(field);
      if (merged ? !*merged : !message.MergeFromCodedStream(&own)) return false;
      leave_behind(field.size());
    }
    return true;
  }

  bool is_cut_short() const { return is_cut_short_; }

 private:
  using Wire = google::protobuf::internal::WireFormatLite;
  static constexpr int kChunk = 1 << 20;
  static constexpr int kDeepest = 24;

  static io::CodedInputStream stream_of(std::string_view bytes) {
    return io::CodedInputStream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                static_cast<int>(bytes.size()));
  }

  /// Gives nothing for a field that cannot hold weights.
  template <class Message>
  std::optional<bool> enter(Message& message, int field, std::string_view bytes, int depth) {
    if constexpr (std::is_same_v<Message, schema::ModelProto>) {
      if (field == Message::kGraphFieldNumber) return merge(*message.mutable_graph(), bytes, depth);
    } else if constexpr (std::is_same_v<Message, schema::GraphProto>) {
      if (field == Message::kNodeFieldNumber) return merge(*message.add_node(), bytes, depth);
      if (field == Message::kInitializerFieldNumber)
        return merge(*message.add_initializer(), bytes, depth);
    } else if constexpr (std::is_same_v<Message, schema::NodeProto>) {
      if (field == Message::kAttributeFieldNumber)
        return merge(*message.add_attribute(), bytes, depth);
    } else if constexpr (std::is_same_v<Message, schema::AttributeProto>) {
      if (field == Message::kTFieldNumber) return merge(*message.mutable_t(), bytes, depth);
      if (field == Message::kGFieldNumber) return merge(*message.mutable_g(), bytes, depth);
    } else if (field == Message::kRawDataFieldNumber) {
      message.mutable_raw_data()->resize(bytes.size());
      return copy(bytes, message.mutable_raw_data()->data());
    } else if (field == Message::kFloatDataFieldNumber && message.float_data().empty() &&
               bytes.size() % sizeof(float) == 0) {
      message.mutable_float_data()->Resize(static_cast<int>(bytes.size() / sizeof(float)), 0);
      return copy(bytes, reinterpret_cast<char*>(message.mutable_float_data()->mutable_data()));
    }
    return std::nullopt;
  }

  bool copy(std::string_view bytes, char* to) {
    for (std::size_t at = 0; at < bytes.size(); at += kChunk)
      leave_behind(bytes.copy(to + at, kChunk, at));
    return true;
  }

  void leave_behind(std::size_t bytes) {
    resident_ += bytes;
    if (file_ == nullptr || resident_ < kChunk) return;
    file_->release_pages();
    resident_ = 0;
  }

  const MappedFile* file_;
  std::size_t resident_ = 0;
  bool is_cut_short_ = false;
};

/// The bytes of a string or a repeated field, which is moved and not copied.
template <class Container>
Tensor adopt(Container& container) {
  const auto owner = std::make_shared<Container>(std::move(container));
  const auto count = static_cast<std::int64_t>(owner->size() * sizeof(*owner->data()));
  auto* data = const_cast<std::byte*>(reinterpret_cast<const std::byte*>(owner->data()));
  return {DType::uint8, {count}, {1}, data, owner};
}

/// The low `width` bytes of each number.
template <class Field>
Tensor low_bytes(Field& numbers, int width) {
  if (width == sizeof(*numbers.data())) return adopt(numbers);
  const Field taken = std::move(numbers);
  Tensor bytes = Tensor::empty(DType::uint8, {std::int64_t{taken.size()} * width});
  std::byte* next = bytes.data;
  for (const auto& number : taken) std::memcpy(std::exchange(next, next + width), &number, width);
  return bytes;
}

Tensor inline_bytes(schema::TensorProto& proto, Element element) {
  if (!proto.raw_data().empty()) return adopt(*proto.mutable_raw_data());
  const int width = std::max(bits_of(element) / 8, 1);
  switch (element) {
    case Element::float32: return adopt(*proto.mutable_float_data());
    case Element::float64: return adopt(*proto.mutable_double_data());
    case Element::int64: return adopt(*proto.mutable_int64_data());
    case Element::uint32:
    case Element::uint64: return low_bytes(*proto.mutable_uint64_data(), width);
    default: return low_bytes(*proto.mutable_int32_data(), width);
  }
}

std::int64_t count_elements(const Ints& sizes) {
  TK_REQUIRE(FormatError, std::ssize(sizes) <= limits::kStoredAxes,
             "it has {} axes, and the limit is {}", sizes.size(), limits::kStoredAxes);
  std::int64_t bits = 64;
  for (const std::int64_t size : sizes) {
    TK_REQUIRE(FormatError,
               size >= 0 && !__builtin_mul_overflow(bits, std::max<std::int64_t>(size, 1), &bits),
               "it has the impossible shape {}", sizes);
  }
  return product(sizes);
}

std::string domain_name(const std::string& domain) {
  return domain.empty() || domain == "ai.onnx" ? "onnx" : domain;
}

/// Schemas before ONNX 1.16 have no overloads.
std::string overload_of(const auto& proto) {
  if constexpr (requires { proto.overload(); }) return proto.overload();
  return "";
}

Opsets read_opsets(const auto& proto) {
  Opsets opsets;
  for (const auto& opset : proto.opset_import()) {
    std::int64_t& version = opsets[domain_name(opset.domain())];
    version = std::max(version, std::clamp<std::int64_t>(opset.version(), 0, 1'000'000));
  }
  return opsets;
}

Declaration read_declaration(const schema::ValueInfoProto& proto) {
  Declaration result{proto.name()};
  const schema::TypeProto& type = proto.type();
  if (type.has_sequence_type()) result.kind = "sequence";
  if (type.has_map_type()) result.kind = "map";
  if (type.has_sparse_tensor_type()) result.kind = "sparse tensor";
  // An optional tensor is one that this engine's caller always gives.
  const bool is_optional = type.has_optional_type();
  const schema::TypeProto& inner = is_optional ? type.optional_type().elem_type() : type;
  if (is_optional && !inner.has_tensor_type()) result.kind = "sequence";
  result.element = element_numbered(inner.tensor_type().elem_type());
  if (!inner.tensor_type().has_shape()) return result;
  TK_REQUIRE(FormatError, inner.tensor_type().shape().dim_size() <= limits::kStoredAxes,
             "'{}' has more than {} axes", proto.name(), limits::kStoredAxes);
  result.shape = map(inner.tensor_type().shape().dim(), [](const auto& dim) {
    // Some exporters write -1 or "?" for a size that they do not know.
    const bool is_fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    const bool is_named = !contains(Names{"?", "-1", "None"}, dim.dim_param());
    return DeclaredSize{is_fixed ? std::optional(dim.dim_value()) : std::nullopt,
                        is_named ? dim.dim_param() : ""};
  });
  return result;
}

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : external_(path) {}

  StoredModel model(schema::ModelProto& proto) {
    StoredModel result{
        graph(*proto.mutable_graph()), read_opsets(proto), {}, proto.producer_name()};
    for (schema::FunctionProto& each : *proto.mutable_functions()) {
      const std::string key = domain_name(each.domain()) + "::" + each.name();
      result.functions[{key, overload_of(each)}] = function(each);
    }
    return result;
  }

 private:
  StoredFunction function(schema::FunctionProto& proto) {
    StoredFunction result{{}, read_opsets(proto), {}};
    const auto named = [](const std::string& name) { return Declaration{name}; };
    result.body.inputs = map(proto.input(), named);
    result.body.outputs = map(proto.output(), named);
    for (schema::NodeProto& each : *proto.mutable_node()) result.body.nodes.push_back(node(each));
    for (const std::string& name : proto.attribute()) result.defaults[name] = std::monostate();
    [&](auto& newer) {  // Defaults came with ONNX 1.14.
      if constexpr (requires { newer.attribute_proto(); }) {
        for (auto& each : *newer.mutable_attribute_proto()) {
          result.defaults[each.name()] = attribute(each);
        }
      }
    }(proto);
    return result;
  }

  StoredGraph graph(schema::GraphProto& proto) {
    StoredGraph result;
    for (schema::TensorProto& each : *proto.mutable_initializer()) {
      result.initializers[each.name()] = tensor(each);
    }
    for (schema::SparseTensorProto& each : *proto.mutable_sparse_initializer()) {
      result.initializers[each.values().name()] = densified(each);
    }
    result.nodes.reserve(proto.node_size());
    for (schema::NodeProto& each : *proto.mutable_node()) result.nodes.push_back(node(each));
    result.inputs = map(proto.input(), read_declaration);
    result.outputs = map(proto.output(), read_declaration);
    for (const auto& each : proto.value_info()) {
      result.declarations[each.name()] = read_declaration(each);
    }
    for (const Declaration& each : result.outputs) result.declarations[each.name] = each;
    return result;
  }

  StoredNode node(schema::NodeProto& proto) {
    StoredNode result{proto.name(),
                      domain_name(proto.domain()) + "::" + proto.op_type(),
                      overload_of(proto),
                      {proto.input().begin(), proto.input().end()},
                      {proto.output().begin(), proto.output().end()},
                      {}};
    for (schema::AttributeProto& each : *proto.mutable_attribute()) {
      result.attributes[each.name()] = attribute(each);
    }
    return result;
  }

  StoredAttribute attribute(schema::AttributeProto& proto) {
    using Kind = schema::AttributeProto;
    if (!proto.ref_attr_name().empty()) return AttributeReference{proto.ref_attr_name()};
    switch (proto.type()) {
      case Kind::INT: return proto.i();
      case Kind::FLOAT: return static_cast<double>(proto.f());
      case Kind::STRING: return proto.s();
      case Kind::INTS: return Ints(proto.ints().begin(), proto.ints().end());
      case Kind::FLOATS: return std::vector<double>(proto.floats().begin(), proto.floats().end());
      case Kind::STRINGS: return Names(proto.strings().begin(), proto.strings().end());
      case Kind::TENSOR: return tensor(*proto.mutable_t());
      case Kind::SPARSE_TENSOR: return densified(*proto.mutable_sparse_tensor());
      case Kind::GRAPH: return std::make_shared<const StoredGraph>(graph(*proto.mutable_g()));
      default: return std::monostate();
    }
  }

  StoredTensor tensor(schema::TensorProto& proto) {
    const Element element = element_numbered(proto.data_type());
    if (!holder_of(element)) return {element};
    try {
      return {element, elements(proto, element)};
    } catch (const FormatError& error) {
      fail<FormatError>("the tensor '{}': {}", proto.name(), error.what());
    }
  }

  Tensor elements(schema::TensorProto& proto, Element element) {
    const Ints sizes(proto.dims().begin(), proto.dims().end());
    const std::int64_t count = ceil_div(count_elements(sizes) * bits_of(element), 8);
    const DType dtype = holder_of(element).value();
    if (count == 0) return Tensor::empty(dtype, sizes);

    std::map<std::string, std::string> entries;
    for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
    const Tensor bytes = proto.data_location() == schema::TensorProto::EXTERNAL
                             ? external_.read(entries, count)
                             : inline_bytes(proto, element);
    TK_REQUIRE(FormatError, bytes.sizes[0] == count, "it has {} bytes of data, and {}{} needs {}",
               bytes.sizes[0], element, sizes, count);
    if (is_narrow(element)) return unpack(element, {bytes.as<char>(), std::size_t(count)}, sizes);
    const Tensor result{dtype, sizes, dense_strides(sizes), bytes.data, bytes.owner};
    // Any byte but 0 is true, and kernels expect 1.
    return dtype == DType::boolean ? result.clone(DType::uint8).clone(dtype) : result;
  }

  StoredTensor densified(schema::SparseTensorProto& proto) {
    const StoredTensor stored = tensor(*proto.mutable_values());
    const std::optional<Tensor> places = tensor(*proto.mutable_indices()).data;
    if (!stored.data) return {stored.element};
    const Tensor& values = *stored.data;
    const std::string& name = proto.values().name();
    const Ints sizes(proto.dims().begin(), proto.dims().end());
    const std::int64_t width = bytes_of(values.dtype);
    const std::int64_t count = count_elements(sizes);
    dense_bytes_ += std::min(count * width, limits::kDensifiedBytes + 1);
    TK_REQUIRE(FormatError, dense_bytes_ <= limits::kDensifiedBytes,
               "the sparse tensor '{}' of shape {} is too large to be made dense", name, sizes);

    // A place is one number, or one for each axis.
    const Ints ends = places && places->rank() == 2 ? sizes : Ints{count};
    TK_REQUIRE(FormatError,
               places && places->dtype == DType::int64 &&
                   places->elements() == values.elements() * std::ssize(ends),
               "the sparse tensor '{}' does not have a place for each value", name);
    const Tensor dense = Tensor::empty(values.dtype, sizes);
    std::memset(dense.data, 0, count * width);
    const auto* coordinate = places->as<std::int64_t>();
    for (std::int64_t i = 0, end = values.elements(); i < end; ++i) {
      std::int64_t place = 0;
      for (const std::int64_t limit : ends) {
        TK_REQUIRE(FormatError, *coordinate >= 0 && *coordinate < limit,
                   "the sparse tensor '{}' has a value outside its shape", name);
        place = place * limit + *coordinate++;
      }
      std::memcpy(dense.data + place * width, values.data + i * width, width);
    }
    return {stored.element, dense};
  }

  ExternalData external_;
  std::int64_t dense_bytes_ = 0;
};

StoredModel read(std::string_view bytes, const MappedFile* file,
                 const std::filesystem::path& path) {
  TK_REQUIRE(FormatError, !bytes.empty(), "it is empty");
  TK_REQUIRE(FormatError, bytes.size() < INT_MAX,
             "it is larger than the 2 GB that ONNX allows; save the weights as external data");
  check_counts(bytes);
  if (file != nullptr) file->release_pages();
  schema::ModelProto proto;
  Parser parser(file);
  if (!parser.merge(proto, bytes)) {
    TK_REQUIRE(FormatError, proto.ir_version() > 0, "it is not an ONNX model");
    TK_REQUIRE(FormatError, !parser.is_cut_short(), "it is cut short after {} bytes", bytes.size());
    fail<FormatError>("it is damaged, or its graphs are nested too deeply");
  }
  TK_REQUIRE(FormatError, proto.has_graph(), "it has no graph: it is cut short, or is not a model");
  // Only the first two versions of the format could leave the operator sets out.
  TK_REQUIRE(FormatError, proto.opset_import_size() > 0 || proto.ir_version() < 3,
             "it names no operator set: it is cut short, or was written wrongly");
  return Reader(path).model(proto);
}

}  // namespace

StoredModel read_file(const std::filesystem::path& path) {
  const MappedFile file(path);
  return read(file.bytes(), &file, path);
}

StoredModel read_bytes(std::string_view bytes) { return read(bytes, nullptr, {}); }

}  // namespace tensorkiln::frontends::onnx
