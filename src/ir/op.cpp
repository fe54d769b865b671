#include "ir/op.h"

namespace tensorkiln {

Registry<Op (*)(const Attributes&)>& op_definitions() {
  static Registry<Op (*)(const Attributes&)> definitions;
  return definitions;
}

Op Op::make(const std::string& name, const Attributes& attributes) {
  const auto factory = op_definitions().find(name);
  TK_REQUIRE(FormatError, factory, "unknown operator '{}'", name);
  return (*factory)(attributes);
}

bool Op::is_static() const {
  return all_of(attributes(), [](const auto& attribute) {
    if (const auto* dim = std::get_if<Dim>(&attribute.second)) return dim->is_static();
    const auto* shape = std::get_if<Shape>(&attribute.second);
    return shape == nullptr || tensorkiln::is_static(*shape);
  });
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
    return std::visit(
        [&](const auto& value) { return fmt::format("{}={}", attribute.first, value); },
        attribute.second);
  });
  if (fields.empty()) return std::string(name());
  return fmt::format("{}{{{}}}", name(), fmt::join(fields, ", "));
}

}  // namespace tensorkiln
