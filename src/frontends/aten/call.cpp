#include "frontends/aten/call.h"

namespace tensorkiln::frontends::aten {
namespace {

int category(DType dtype) {
  return is_float(dtype) ? 2 : static_cast<int>(dtype != DType::boolean);
}

/// The smallest type that holds both.
DType promote(DType a, DType b) {
  if (a > b) std::swap(a, b);
  if (a == DType::float16 && b == DType::bfloat16) return DType::float32;
  if (a == DType::uint8 && b == DType::int8) return DType::int16;
  return b;
}

}  // namespace

Call::Call(Builder& builder, Arguments arguments, Types results)
    : builder_(builder), arguments_(std::move(arguments)), results_(std::move(results)) {}

const Argument& Call::peek(std::string_view name) const {
  const auto found = arguments_.find(name);
  TK_SUPPORTED(found != arguments_.end(), "this overload, which has no '{}', is not supported",
               name);
  return found->second;
}

const Argument& Call::read(std::string_view name) {
  read_.emplace(name);
  return peek(name);
}

template <class T>
const T& Call::read_as(std::string_view name, std::string_view kind) {
  const T* value = std::get_if<T>(&read(name));
  TK_SUPPORTED(value != nullptr, "'{}' must be {}", name, kind);
  return *value;
}

bool Call::has(std::string_view name) {
  if (!arguments_.contains(name)) return false;
  if (!std::holds_alternative<std::monostate>(peek(name))) return true;
  read_.emplace(name);
  return false;
}

bool Call::is_tensor(std::string_view name) const {
  return std::holds_alternative<Value>(peek(name));
}

bool Call::is_text(std::string_view name) const {
  return std::holds_alternative<std::string>(peek(name));
}

void Call::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) read_.emplace(name);
}

Value Call::tensor(std::string_view name) { return read_as<Value>(name, "a tensor"); }

Values Call::tensors(std::string_view name) { return read_as<Values>(name, "a list of tensors"); }

Value Call::with_axes(std::string_view name) {
  const Value x = tensor(name);
  return builder_.rank(x) == 0 ? builder_.reshape(x, {1}) : x;
}

std::vector<MaybeValue> Call::optional_tensors(std::string_view name) {
  if (const auto* all = std::get_if<Values>(&read(name))) return {all->begin(), all->end()};
  return read_as<std::vector<MaybeValue>>(name, "a list of tensors");
}

Value Call::operand(std::string_view name, DType dtype) {
  if (is_tensor(name)) return builder_.cast(tensor(name), dtype);
  if (const auto* whole = std::get_if<Dim>(&read(name))) {
    // Not through double, which does not hold every int64.
    return whole->is_static() ? builder_.constant(Tensor::scalar(dtype, whole->value()))
                              : builder_.cast(size_value(builder_, *whole), dtype);
  }
  return builder_.scalar(number(name), dtype);
}

MaybeValue Call::optional_operand(std::string_view name) {
  return has(name) ? MaybeValue(operand(name)) : std::nullopt;
}

DType Call::common_type(std::string_view first, std::string_view second) const {
  // Within a category, a tensor with axes decides over one without, and that over a number.
  const auto weigh = [&](std::string_view name) -> std::pair<int, DType> {
    const Argument& argument = peek(name);
    if (const auto* value = std::get_if<Value>(&argument)) {
      return {builder_.rank(*value) > 0 ? 2 : 1, builder_.dtype(*value)};
    }
    if (std::holds_alternative<double>(argument)) return {0, DType::float32};
    return {0, std::holds_alternative<bool>(argument) ? DType::boolean : DType::int64};
  };
  auto strong = weigh(first);
  auto weak = weigh(second);
  if (strong.first < weak.first) std::swap(strong, weak);
  const bool both_count =
      strong.first == weak.first || category(weak.second) > category(strong.second);
  return both_count ? promote(strong.second, weak.second) : strong.second;
}

bool Call::flag(std::string_view name) { return number(name) != 0; }

std::optional<double> Call::known_number(std::string_view name) {
  const Argument& argument = peek(name);
  const auto* whole = std::get_if<Dim>(&argument);
  const bool known = whole != nullptr ? whole->is_static() : !is_tensor(name);
  return known ? std::optional(number(name)) : std::nullopt;
}

double Call::number(std::string_view name) {
  const Argument& argument = read(name);
  if (const auto* truth = std::get_if<bool>(&argument)) return *truth ? 1 : 0;
  if (const auto* whole = std::get_if<Dim>(&argument)) return static_cast<double>(whole->value());
  return read_as<double>(name, "a fixed real number");
}

std::vector<double> Call::numbers(std::string_view name) {
  return read_as<std::vector<double>>(name, "a list of fixed real numbers");
}

Dim Call::size(std::string_view name) { return read_as<Dim>(name, "an integer"); }

Shape Call::sizes(std::string_view name) {
  if (std::holds_alternative<Dim>(peek(name))) return {size(name)};
  return read_as<Shape>(name, "a list of integers");
}

Ints Call::per_axis(std::string_view name, int count) {
  Ints values = integers(name);
  if (values.size() == 1) values.assign(count, Ints::value_type{values[0]});
  TK_SUPPORTED(std::ssize(values) == count, "'{}' must have 1 or {} numbers; got {}", name, count,
               values);
  return values;
}

std::string Call::text(std::string_view name) { return read_as<std::string>(name, "a string"); }

std::vector<std::string> Call::unread() const {
  std::vector<std::string> names;
  for (const auto& argument : arguments_) {
    if (!read_.contains(argument.first)) names.push_back(argument.first);
  }
  return names;
}

Registry<Converter>& converters() {
  static Registry<Converter> registry;
  return registry;
}

void define(std::initializer_list<const char*> names, const Converter& converter) {
  // PyTorch asks little of the operands of an empty result, not even the usual rank.
  const Converter unless_empty = [converter](Builder& b, Call& call) {
    // A size that varies may be one that the converter has to find.
    const auto is_empty = [](const Type& type) {
      return type.elements() == 0 && is_static(type.shape);
    };
    if (call.results().empty() || !all_of(call.results(), is_empty)) return converter(b, call);
    for (const std::string& name : call.unread()) call.ignore({name});
    return map(call.results(), [&](const Type& type) { return b.full(type.shape, 0, type.dtype); });
  };
  for (const std::string name : names) {
    converters().add(name.find("::") == std::string::npos ? "aten::" + name : name, unless_empty);
  }
}

void define(std::initializer_list<const char*> names,
            const std::function<Value(Builder&, Call&)>& converter) {
  define(names, [converter](Builder& b, Call& call) { return Values{converter(b, call)}; });
}

}  // namespace tensorkiln::frontends::aten
