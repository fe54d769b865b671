#include "ir/op.h"

#include "ir/graph.h"

namespace tensorkiln {
namespace {

struct AttributeText {
  std::string operator()(const auto& value) const { return fmt::format("{}", value); }
  std::string operator()(const Types& types) const {
    return fmt::format("({})", fmt::join(map(types, std::mem_fn(&Type::text)), ", "));
  }
  std::string operator()(const Body& body) const {
    std::string text = "\n" + to_text(*body);
    for (std::size_t at = 0; (at = text.find('\n', at)) != std::string::npos; ++at) {
      text.insert(at + 1, "    ");
    }
    return text + "\n";
  }
};

}  // namespace

Registry<Op (*)(const Attributes&)>& op_definitions() {
  static Registry<Op (*)(const Attributes&)> definitions;
  return definitions;
}

Op Op::make(const std::string& name, const Attributes& attributes) {
  const auto factory = op_definitions().find(name);
  TK_REQUIRE(FormatError, factory, "unknown operator '{}'", name);
  return (*factory)(attributes);
}

bool Op::is_static() const { return tensorkiln::is_static(sizes()); }

Shape Op::sizes() const {
  Shape all;
  const auto append = [&](const Shape& shape) {
    all.insert(all.end(), shape.begin(), shape.end());
  };
  for (const auto& [key, attribute] : attributes()) {
    if (const auto* dim = std::get_if<Dim>(&attribute)) all.push_back(*dim);
    if (const auto* shape = std::get_if<Shape>(&attribute)) append(*shape);
    if (const auto* types = std::get_if<Types>(&attribute)) {
      for (const Type& type : *types) append(type.shape);
    }
  }
  return all;
}

std::vector<Body> Op::bodies() const {
  std::vector<Body> all;
  for (const auto& [key, attribute] : is_barrier() ? attributes() : Attributes()) {
    if (const auto* body = std::get_if<Body>(&attribute)) all.push_back(*body);
  }
  return all;
}

Op Op::with_bodies(const std::function<Graph(const Graph&)>& change) const {
  Attributes changed = attributes();
  for (auto& [key, attribute] : changed) {
    if (auto* body = std::get_if<Body>(&attribute)) *body = std::make_shared<Graph>(change(**body));
  }
  return make(std::string(name()), changed);
}

Op Op::at(const Bindings& bindings) const {
  if (is_static()) return *this;
  Attributes bound = attributes();
  for (auto& [key, attribute] : bound) {
    if (auto* dim = std::get_if<Dim>(&attribute)) *dim = dim->at(bindings);
    if (auto* shape = std::get_if<Shape>(&attribute)) *shape = to_shape(sizes_at(*shape, bindings));
  }
  return make(std::string(name()), bound);
}

std::string Op::text() const {
  const auto fields = map(attributes(), [](const auto& attribute) {
    return fmt::format("{}={}", attribute.first, std::visit(AttributeText(), attribute.second));
  });
  if (fields.empty()) return std::string(name());
  return fmt::format("{}{{{}}}", name(), fmt::join(fields, ", "));
}

}  // namespace tensorkiln
