#include "frontends/mxnet/call.h"

#include <charconv>

#include "support/text.h"

namespace tensorkiln::frontends::mxnet {
namespace {

template <class T>
std::optional<T> parse_number(std::string_view text) {
  text = trim(text);
  // NumPy 2 prints a scalar as "np.int64(3)".
  if (text.starts_with("np.") && text.ends_with(')')) {
    text.remove_suffix(1);
    text.remove_prefix(std::min(text.find('(') + 1, text.size()));
  }
  if (text.starts_with('+')) text.remove_prefix(1);
  if (text.ends_with('L')) text.remove_suffix(1);  // Python 2's long integers.
  T value{};
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  return parsed.ptr == end && parsed.ec == std::errc() ? std::optional(value) : std::nullopt;
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  if (const auto integer = parse_number<std::int64_t>(text)) return integer;
  // Python 3's division leaves "32.0" in scripts that were written for Python 2.
  const std::optional<double> real = parse_number<double>(text);
  if (!real || !(std::abs(*real) < 1e15) || *real != std::trunc(*real)) return std::nullopt;
  return static_cast<std::int64_t>(*real);
}

std::optional<bool> parse_flag(std::string_view text) {
  const std::string word = lower_case(trim(text));
  if (word == "true" || word == "1") return true;
  if (word == "false" || word == "0") return false;
  return std::nullopt;
}

bool spells_none(std::string_view text) { return text == "None" || text == "null"; }

bool is_tuple(std::string_view text) {
  return (text.starts_with('(') && text.ends_with(')')) ||
         (text.starts_with('[') && text.ends_with(']'));
}

/// Whether the key steers training or speed, and so is no part of any operator's result.
bool is_hint(std::string_view key) {
  constexpr std::array kEndings{"ctx_group", "lr_mult", "wd_mult", "force_mirroring",
                                "mirror_stage"};
  constexpr std::array<std::string_view, 4> kTuning{"cudnn_off", "cudnn_tune", "workspace", "name"};
  return (key.starts_with("__") && key.ends_with("__")) || contains(kTuning, key) ||
         any_of(kEndings, [&](const char* ending) { return key.ends_with(ending); });
}

Datum parse_item(std::string_view text) {
  if (spells_none(text)) return {};
  if (const auto integer = parse_number<std::int64_t>(text)) return *integer;
  if (const auto real = parse_number<double>(text)) return *real;
  if (const auto flag = parse_flag(text)) return *flag;
  return std::string(text);
}

}  // namespace

std::vector<std::string_view> parse_tuple(std::string_view text) {
  text = trim(text);
  if (is_tuple(text)) text = trim(text.substr(1, text.size() - 2));
  std::vector<std::string_view> items = map(split(text, ','), trim);
  if (items.back().empty()) items.pop_back();
  return items;
}

std::optional<MaybeInts> parse_integers(std::string_view text) {
  MaybeInts integers;
  for (const std::string_view item : parse_tuple(text)) {
    integers.push_back(parse_integer(item));
    if (!integers.back() && !spells_none(item)) return std::nullopt;
  }
  return integers;
}

Call::Call(Builder& builder, const SymbolFile& symbol, const SymbolNode& node,
           std::vector<MaybeValue> inputs)
    : builder_(builder), symbol_(symbol), node_(node), inputs_(std::move(inputs)) {
  set_result_type(stored_type(0));
}

Value Call::input(std::size_t index) {
  TK_SUPPORTED(index < inputs_.size() && inputs_[index], "it needs at least {} inputs; got {}",
               index + 1, inputs_.size());
  return builder_.widen(*inputs_[index]);
}

Value Call::operand(std::size_t index) {
  const Value value = input(index);
  const DType own = builder_.dtype(value);
  const DType first = compute_type(result_type_);
  TK_SUPPORTED(own == first, "its inputs must have one type; got {} and {}", first, own);
  return value;
}

Values Call::operands() {
  Values values{input(0)};
  while (values.size() < inputs_.size()) values.push_back(operand(values.size()));
  return values;
}

Value Call::indices(std::size_t index) { return builder_.cast(input(index), DType::int64); }

DType Call::stored_type(std::size_t index) const {
  return index < inputs_.size() && inputs_[index] ? builder_.dtype(*inputs_[index])
                                                  : DType::float32;
}

DType Call::set_result_type(DType dtype) {
  result_type_ = dtype;
  builder_.provenance.precision = is_half(dtype) ? dtype : DType::float32;
  return compute_type(dtype);
}

bool Call::has(std::string_view name) {
  if (is_none(name)) read_.emplace(name);
  return node_.attributes.contains(name) && !is_none(name);
}

bool Call::is_none(std::string_view name) const {
  const auto found = node_.attributes.find(name);
  return found != node_.attributes.end() && trim(found->second) == "None";
}

void Call::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) read_.emplace(name);
}

std::string_view Call::text(std::string_view name) {
  TK_SUPPORTED(has(name), "the attribute '{}' is missing", name);
  read_.emplace(name);
  return trim(node_.attributes.find(name)->second);
}

void Call::expect(bool condition, std::string_view name, std::string_view kind) const {
  TK_SUPPORTED(condition, "the attribute '{}' must be {}; got '{}'", name, kind,
               node_.attributes.find(name)->second);
}

bool Call::flag(std::string_view name, bool absent) {
  if (!has(name)) return absent;
  const std::optional<bool> value = parse_flag(text(name));
  expect(value.has_value(), name, "True or False");
  return *value;
}

double Call::number(std::string_view name, std::optional<double> absent) {
  if (absent && !has(name)) return *absent;
  const std::optional<double> value = parse_number<double>(text(name));
  expect(value.has_value(), name, "a number");
  return *value;
}

std::int64_t Call::integer(std::string_view name, std::optional<std::int64_t> absent) {
  if (absent && !has(name)) return *absent;
  text(name);
  const Ints values = integers(name);
  expect(values.size() == 1, name, "an integer");
  return values[0];
}

MaybeInts Call::optional_integers(std::string_view name) {
  if (!has(name)) return {};
  const std::optional<MaybeInts> values = parse_integers(text(name));
  // MXNet holds them in 32 bits, and so sums and products of a few cannot overflow here.
  const auto fits = [](auto value) {
    return value.value_or(0) == static_cast<int>(value.value_or(0));
  };
  expect(values && all_of(*values, fits), name, "made of 32-bit integers");
  return *values;
}

Ints Call::integers(std::string_view name) {
  return map(optional_integers(name), [&](std::optional<std::int64_t> value) {
    expect(value.has_value(), name, "made of integers");
    return *value;
  });
}

std::vector<double> Call::numbers(std::string_view name) {
  if (!has(name)) return {};
  return map(parse_tuple(text(name)), [&](std::string_view item) {
    const std::optional<double> value = parse_number<double>(item);
    expect(value.has_value(), name, "made of numbers");
    return *value;
  });
}

Ints Call::per_axis(std::string_view name, std::size_t count, std::int64_t absent) {
  Ints values = integers(name);
  if (values.empty()) values.assign(count, absent);
  // MXNet 0.8 stored its two-axis defaults whatever the number of axes.
  if (all_equal(values, absent)) values.resize(count, absent);
  expect(values.size() == count, name, fmt::format("{} integers", count));
  return values;
}

std::string Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string_view value = has(name) ? text(name) : *choices.begin();
  expect(contains(choices, value), name, fmt::format("one of {}", fmt::join(choices, ", ")));
  return std::string(value);
}

DType Call::dtype(std::string_view name, DType absent) {
  if (!has(name)) return absent;
  expect(contains(enum_names(DType{}), text(name)), name, "the name of a type");
  return parse_enum<DType>(text(name), name);
}

std::vector<std::string> Call::unread() const {
  std::vector<std::string> names;
  for (const auto& item : node_.attributes) {
    if (!read_.contains(item.first) && !is_hint(item.first)) names.push_back(item.first);
  }
  return names;
}

Datum Call::datum(std::string_view name) const {
  const std::string_view value = trim(node_.attributes.find(name)->second);
  return is_tuple(value) ? Datum(map(parse_tuple(value), parse_item)) : parse_item(value);
}

Registry<Converter>& converters() {
  static Registry<Converter> registry;
  return registry;
}

void define(std::initializer_list<const char*> names, const Converter& converter) {
  for (const char* name : names) converters().add(std::string("mxnet::") + name, converter);
}

void define(std::initializer_list<const char*> names,
            const std::function<Value(Builder&, Call&)>& converter) {
  define(names,
         Converter([converter](Builder& b, Call& call) { return Values{converter(b, call)}; }));
}

}  // namespace tensorkiln::frontends::mxnet
