#include "frontends/onnx/call.h"

namespace tensorkiln::frontends::onnx {
namespace {

/// Counts and axes must fit 32 bits, so that a converter's sums and products of them cannot
/// overflow. The attributes named here are elements of tensors, or places that are clamped.
void expect_small(std::string_view name, std::int64_t value) {
  constexpr std::array<std::string_view, 9> kUnbounded{"value_int",    "value_ints", "pool_int64s",
                                                       "ignore_index", "starts",     "ends",
                                                       "start",        "end",        "shape"};
  TK_RULE(value == static_cast<std::int32_t>(value) || contains(kUnbounded, name),
          "its attribute '{}' must fit 32 bits; got {}", name, value);
}

}  // namespace

Registry<Converter>& converters() {
  static Registry<Converter> registry;
  return registry;
}

void define(std::initializer_list<std::string_view> names, std::string_view opsets,
            const Converter& converter) {
  for (const std::string_view name : names) {
    const bool has_domain = name.find("::") != std::string_view::npos;
    converters().add(fmt::format("{}{}", has_domain ? "" : "onnx::", name), converter,
                     {"", {{"opset", VersionRange(opsets)}}});
  }
}

Call::Call(Builder& builder, Sizes& all_sizes, Surroundings& around, const StoredNode& stored,
           std::map<std::string_view, const StoredAttribute*> attributes, Operands inputs,
           std::int64_t version)
    : sizes(all_sizes),
      surroundings(around),
      node(stored),
      opset(version),
      b_(builder),
      attributes_(std::move(attributes)),
      inputs_(std::move(inputs)) {
  if (opset < 6) ignore({"consumed_inputs"});  // A hint for reusing memory.
}

Ints Call::likely_sizes() const {
  const Declaration* declared = wants(0) ? surroundings.declaration(node.outputs[0]) : nullptr;
  if (declared == nullptr || !declared->shape) return {};
  Ints likely =
      map(*declared->shape, [](const DeclaredSize& size) { return size.value.value_or(1); });
  const std::int64_t limit = default_limit(likely.size());
  for (std::int64_t& size : likely) size = std::min(size, limit);
  return likely;
}

const Operand& Call::any(int input) {
  static const Operand kAbsent;
  read_inputs_.insert(input);
  return input < input_count() ? inputs_[input] : kAbsent;
}

Value Call::tensor(int input) {
  const Operand& given = any(input);
  TK_RULE(given.tensor, "its input {} is {}", input, given.sequence ? "a sequence" : "missing");
  return *given.tensor;
}

Values Call::tensors(int first) {
  return map(iota(first, input_count()),
             [&](std::int64_t i) { return tensor(static_cast<int>(i)); });
}

const Values& Call::sequence(int input) {
  const Operand& given = any(input);
  TK_RULE(given.sequence, "its input {} is not a sequence", input);
  return *given.sequence;
}

Value Call::operand(int input) {
  const Value x = tensor(input);
  if (!stored_type_) {
    stored_type_ = b_.dtype(x);
    if (is_half(*stored_type_)) b_.provenance.precision = *stored_type_;
  }
  return b_.widen(x);
}

MaybeValue Call::optional_operand(int input, DType dtype) {
  return has(input) ? MaybeValue(operand(input, dtype)) : std::nullopt;
}

Ints Call::fixed(int input) {
  const Value x = tensor(input);
  const std::optional<Shape> known = sizes.known(x);
  if (known && is_static(*known)) return static_sizes(*known);
  throw NotFixed(fmt::format("its input '{}' must be fixed when the engine is built, but varies",
                             node.inputs[input]),
                 x);
}

MaybeValue Call::list(std::string_view attribute, std::int64_t since, int input) {
  if (opset < since) {
    return has(attribute) ? MaybeValue(sizes.vector(to_shape(integers(attribute)))) : std::nullopt;
  }
  if (!has(input)) return std::nullopt;
  const Value given = operand(input, DType::int64);
  return b_.reshape(given, {b_.type(given).elements()});
}

void Call::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (has(name)) read_attributes_.insert(attributes_.find(name)->first);
  }
}

template <class T>
const T* Call::find(std::string_view name, std::string_view kind, bool is_required) {
  TK_RULE(has(name) || !is_required, "its attribute '{}' is missing", name);
  if (!has(name)) return nullptr;
  ignore({name});
  const T* value = std::get_if<T>(attributes_.at(name));
  TK_RULE(value != nullptr, "its attribute '{}' must be {}", name, kind);
  return value;
}

std::int64_t Call::integer(std::string_view name, std::optional<std::int64_t> otherwise) {
  const auto* value = find<std::int64_t>(name, "an integer", !otherwise);
  if (value != nullptr) expect_small(name, *value);
  return value != nullptr ? *value : otherwise.value();
}

double Call::number(std::string_view name, std::optional<double> otherwise) {
  const auto* value = find<double>(name, "a float", !otherwise);
  return value != nullptr ? *value : otherwise.value();
}

std::string Call::text(std::string_view name, std::optional<std::string> otherwise) {
  const auto* value = find<std::string>(name, "a string", !otherwise);
  return value != nullptr ? *value : otherwise.value();
}

std::string Call::choice(std::string_view name, const Names& choices) {
  const std::string value = text(name, "");
  TK_REQUIRE(UnsupportedError, value.empty() || contains(choices, value),
             "its attribute '{}' must be one of {}; got '{}'", name, fmt::join(choices, ", "),
             value);
  return value.empty() ? choices[0] : value;
}

Ints Call::integers(std::string_view name, std::optional<Ints> otherwise) {
  const auto* value = find<Ints>(name, "a list of integers", !otherwise);
  if (value == nullptr) return otherwise.value();
  for (const std::int64_t each : *value) expect_small(name, each);
  return *value;
}

std::vector<double> Call::numbers(std::string_view name) {
  const auto* value = find<std::vector<double>>(name, "a list of floats", false);
  return value != nullptr ? *value : std::vector<double>();
}

Names Call::texts(std::string_view name) {
  const auto* value = find<Names>(name, "a list of strings", false);
  return value != nullptr ? *value : Names();
}

const StoredTensor& Call::stored(std::string_view name) {
  return *find<StoredTensor>(name, "a tensor", true);
}

const StoredGraph& Call::graph(std::string_view name) {
  return **find<std::shared_ptr<const StoredGraph>>(name, "a graph", true);
}

DType Call::type(std::string_view name, std::optional<DType> otherwise) {
  if (otherwise && integer(name, 0) == 0) return *otherwise;
  const Element element = element_numbered(integer(name));
  TK_REQUIRE(UnsupportedError, holder_of(element) && !is_narrow(element),
             "its attribute '{}' asks for the type {}, which is not supported", name, element);
  return *holder_of(element);
}

Operands Call::finish(Results results) {
  for (const auto& item : attributes_) {
    TK_REQUIRE(UnsupportedError, read_attributes_.contains(item.first),
               "its attribute '{}' is not supported at opset {}", item.first, opset);
  }
  for (int i = 0; i < input_count(); ++i) {
    TK_REQUIRE(UnsupportedError, !has(i) || read_inputs_.contains(i),
               "its input {}, '{}', is not supported at opset {}", i, node.inputs[i], opset);
  }
  for (int i = std::ssize(results.operands); i < output_count(); ++i) {
    TK_REQUIRE(UnsupportedError, !wants(i), "its output {}, '{}', is not supported", i,
               node.outputs[i]);
  }
  for (Operand& result : results.operands) {
    if (result.tensor && stored_type_ && b_.dtype(*result.tensor) == compute_type(*stored_type_)) {
      result.tensor = b_.cast(*result.tensor, *stored_type_);
    }
  }
  return std::move(results.operands);
}

}  // namespace tensorkiln::frontends::onnx
