#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "ir/tensor.h"
#include "support/registry.h"

namespace tensorkiln {

class Graph;

/// A graph that an operator runs. It has the symbols and origins of the graph around it, and reads
/// that graph's values only through its inputs.
using Body = std::shared_ptr<const Graph>;

/// An operator's fields in a generic form. It exists for printing, comparing and saving; all other
/// code reads the operator's own struct.
using Attribute =
    std::variant<bool, std::int64_t, double, std::string, Ints, Dim, Shape, Types, Body>;
using Attributes = std::vector<std::pair<std::string, Attribute>>;

/// An operator with its attributes. It wraps any struct that has:
///
///     static constexpr std::string_view kName;      // its name in text and in engine files
///     void fields(auto& field);                     // field("name", member) for each attribute
///     Type infer(const Types& inputs) const;        // the shape rule; may return Types
///     Tensor evaluate(const Tensors& inputs) const; // the plain reference; may return Tensors
///
/// An operator that only moves elements may also say how to do so without a copy:
///
///     std::optional<Layout> view(const Shape& input, const Layout& layout) const;
///
/// One with a member `kIsNeverFolded` stays in the graph although its inputs are constants.
///
/// One that has no `evaluate` is a barrier: the host runs it between two stretches of kernels. Its
/// results may have sizes that nothing before it has, and so give those their values.
class Op {
 public:
  template <class T, class = decltype(T::kName)>
  Op(T definition)  // NOLINT(google-explicit-constructor)
      : model_(std::make_shared<const Model<T>>(std::move(definition))) {}

  /// Makes an operator that was given to define_ops. Throws FormatError for anything else.
  static Op make(const std::string& name, const Attributes& attributes);

  template <class T>
  const T* as() const {
    return name() == T::kName ? &static_cast<const Model<T>&>(*model_).definition : nullptr;
  }
  template <class T>
  bool is() const {
    return name() == T::kName;
  }

  std::string_view name() const { return model_->name(); }
  Attributes attributes() const { return model_->attributes(); }
  /// Throws InputError if the operator does not take such inputs.
  Types infer(const Types& inputs) const { return model_->infer(inputs); }
  /// The attributes must be static; see `at`.
  Tensors evaluate(const Tensors& inputs) const { return model_->evaluate(inputs); }
  bool is_barrier() const { return model_->is_barrier(); }
  bool is_view() const { return model_->is_view(); }
  bool is_foldable() const { return model_->is_foldable(); }
  std::optional<Layout> view(const Shape& input, const Layout& layout) const {
    return model_->view(input, layout);
  }

  /// The operator with its symbolic attributes replaced by their values.
  Op at(const Bindings& bindings) const;
  bool is_static() const;
  /// The sizes among its attributes, without those inside its bodies.
  Shape sizes() const;
  std::vector<Body> bodies() const;
  Op with_bodies(const std::function<Graph(const Graph&)>& change) const;
  /// Such as "concat{axis=1}". Operators with the same text are the same.
  std::string text() const;

  template <class T>
  static Op from_attributes(const Attributes& attributes);

 private:
  struct Concept {
    virtual ~Concept() = default;
    virtual std::string_view name() const = 0;
    virtual Attributes attributes() const = 0;
    virtual Types infer(const Types& inputs) const = 0;
    virtual Tensors evaluate(const Tensors& inputs) const = 0;
    virtual bool is_barrier() const = 0;
    virtual bool is_view() const = 0;
    virtual bool is_foldable() const = 0;
    virtual std::optional<Layout> view(const Shape& input, const Layout& layout) const = 0;
  };

  template <class T>
  struct Model final : Concept {
    static constexpr bool kIsView = requires { &T::view; };
    static constexpr bool kEvaluates = requires { &T::evaluate; };
    static constexpr bool kIsKept = requires { T::kIsNeverFolded; };

    explicit Model(T value) : definition(std::move(value)) {}

    std::string_view name() const override { return T::kName; }
    Types infer(const Types& inputs) const override { return {definition.infer(inputs)}; }
    bool is_barrier() const override { return !kEvaluates; }
    bool is_view() const override { return kIsView; }
    bool is_foldable() const override { return kEvaluates && !kIsKept; }

    Tensors evaluate(const Tensors& inputs) const override {
      if constexpr (kEvaluates) return {definition.evaluate(inputs)};
      fail<InternalError>("{} has no reference evaluation", T::kName);
    }

    std::optional<Layout> view(const Shape& input, const Layout& layout) const override {
      if constexpr (kIsView) return definition.view(input, layout);
      return std::nullopt;
    }

    Attributes attributes() const override {
      Attributes result;
      auto write = [&]<class Field>(const char* name, const Field& field) {
        if constexpr (std::is_enum_v<Field>) {
          result.emplace_back(name, std::string(enum_name(field)));
        } else {
          result.emplace_back(name, Attribute(std::in_place_type<Field>, field));
        }
      };
      T(definition).fields(write);
      return result;
    }

    T definition;
  };

  std::shared_ptr<const Concept> model_;
};

template <class T>
Op Op::from_attributes(const Attributes& attributes) {
  T definition;
  std::size_t used = 0;
  // A field that is absent keeps its default, so an operator can gain one and old files still load.
  auto read = [&]<class Field>(const char* name, Field& field) {
    using Stored = std::conditional_t<std::is_enum_v<Field>, std::string, Field>;
    for (const auto& attribute : attributes) {
      const Stored* value = std::get_if<Stored>(&attribute.second);
      if (attribute.first != name || value == nullptr) continue;
      if constexpr (std::is_enum_v<Field>) {
        field = parse_enum<Field>(*value, name);
      } else {
        field = *value;
      }
      ++used;
    }
  };
  definition.fields(read);
  TK_REQUIRE(FormatError, used == attributes.size(), "{} has an unknown attribute", T::kName);
  return definition;
}

Registry<Op (*)(const Attributes&)>& op_definitions();

/// Makes operators known by name, which engine files need.
template <class... T>
void define_ops() {
  (op_definitions().add(std::string(T::kName), &Op::from_attributes<T>), ...);
}

/// Checks one condition of an operator's shape rule.
#define TK_RULE(condition, ...) TK_REQUIRE(InputError, condition, __VA_ARGS__)

inline void expect_inputs(const Types& inputs, std::size_t count) {
  TK_RULE(inputs.size() == count, "expected {} inputs, got {}", count, inputs.size());
}

}  // namespace tensorkiln
