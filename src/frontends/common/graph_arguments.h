#pragma once

// Turns what a converter hands a `graph` method into the types that the method declares.

#include "frontends/common/datum.h"

namespace tensorkiln::frontends {

inline std::string describe(const Builder& b, const Datum& datum) {
  if (const auto* value = datum.as<Value>()) return "a value " + b.type(*value).text();
  if (const auto* size = datum.as<Dim>()) return size->text();
  if (const auto* real = datum.as<double>()) return fmt::format("{}", *real);
  if (const auto* truth = datum.as<bool>()) return fmt::format("{}", *truth);
  if (const auto* text = datum.as<std::string>()) return fmt::format("'{}'", *text);
  if (datum.as<Data>() != nullptr) return "a list";
  if (datum.as<Tensor>() != nullptr) return "an array";
  return datum.is_none() ? "none" : "a function";
}

/// Converts to whichever type a parameter has, or throws InputError.
class GraphArgument {
 public:
  GraphArgument(const Builder& b, const Datum& datum) : b_(b), datum_(datum) {}

  template <class T>
  T to() const {
    return to(std::type_identity<T>());
  }

 private:
  template <class T>
  using Tag = std::type_identity<T>;

  template <class T>
  const T& expect(std::string_view kind) const {
    TK_RULE(datum_.as<T>() != nullptr, "expected {}; got {}", kind, describe(b_, datum_));
    return *datum_.as<T>();
  }

  Datum to(Tag<Datum> /*type*/) const { return datum_; }
  Value to(Tag<Value> /*type*/) const { return expect<Value>("a value"); }
  Dim to(Tag<Dim> /*type*/) const { return expect<Dim>("a size"); }
  std::string to(Tag<std::string> /*type*/) const { return expect<std::string>("a string"); }
  Block to(Tag<Block> /*type*/) const { return expect<Block>("a function"); }

  std::int64_t to(Tag<std::int64_t> /*type*/) const {
    const Dim& size = expect<Dim>("an integer");
    TK_RULE(size.is_static(), "expected a fixed integer; got {}, which varies", size);
    return size.value();
  }
  bool to(Tag<bool> /*type*/) const {
    return datum_.as<Dim>() != nullptr ? to<std::int64_t>() != 0 : expect<bool>("a boolean");
  }
  double to(Tag<double> /*type*/) const {
    if (const auto* truth = datum_.as<bool>()) return *truth ? 1 : 0;
    if (datum_.as<Dim>() != nullptr) return static_cast<double>(to<std::int64_t>());
    return expect<double>("a number");
  }
  template <NamedEnum E>
  E to(Tag<E> /*type*/) const {
    return parse_enum<E>(to<std::string>(), std::is_same_v<E, DType> ? "dtype" : "the kind");
  }
  template <class T>
  std::optional<T> to(Tag<std::optional<T>> /*type*/) const {
    return datum_.is_none() ? std::nullopt : std::optional(to<T>());
  }
  /// One item stands for a list of one.
  template <class T>
  std::vector<T> to(Tag<std::vector<T>> /*type*/) const {
    if (datum_.as<Data>() == nullptr) return {to<T>()};
    return map(*datum_.as<Data>(),
               [&](const Datum& item) { return GraphArgument(b_, item).to<T>(); });
  }
  template <class A, class B>
  std::pair<A, B> to(Tag<std::pair<A, B>> /*type*/) const {
    const Data& items = expect<Data>("a pair");
    TK_RULE(items.size() == 2, "expected a pair; got a list of {}", items.size());
    return {GraphArgument(b_, items[0]).to<A>(), GraphArgument(b_, items[1]).to<B>()};
  }

  const Builder& b_;
  const Datum& datum_;
};

using GraphMethod = std::function<Datum(Builder&, const Data&)>;

template <class Result, class... Parameters>
GraphMethod graph_method(Result (*function)(Builder&, Parameters...)) {
  return [function](Builder& b, const Data& arguments) -> Datum {
    TK_RULE(arguments.size() == sizeof...(Parameters), "expected {} arguments; got {}",
            sizeof...(Parameters), arguments.size());
    return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      return function(b, GraphArgument(b, arguments[kIndex]).to<std::decay_t<Parameters>>()...);
    }
    (std::index_sequence_for<Parameters...>());
  };
}

}  // namespace tensorkiln::frontends
