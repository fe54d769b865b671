#include "frontends/common/user_converters.h"

namespace tensorkiln::frontends {
namespace {

bool is_word(std::string_view text, std::string_view punctuation) {
  return !text.empty() && all_of(text, [&](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter >= 0x80 || contains(punctuation, letter);
  });
}

bool is_key(std::string_view key) {
  const std::size_t colons = key.find("::");
  return colons != std::string_view::npos && is_word(key.substr(0, colons), "_.-") &&
         is_word(key.substr(colons + 2), "_.") && key[colons + 2] != '.' && key.back() != '.';
}

void expect_choice(std::string_view what, const std::string& name,
                   const std::vector<std::string>& choices) {
  TK_REQUIRE(InputError, contains(choices, name), "{} must be one of {}; got '{}'", what,
             fmt::join(choices, ", "), name);
}

/// Converters see no half type, and no tensor but as a value.
Datum shown(Builder& b, const Datum& datum) {
  if (const auto* value = datum.as<Value>()) return b.widen(*value);
  if (const auto* tensor = datum.as<Tensor>()) return b.widen(b.constant(*tensor));
  const auto* items = datum.as<Data>();
  return items == nullptr ? datum : map(*items, [&](const Datum& item) { return shown(b, item); });
}

}  // namespace

Registry<UserConverter>& user_converters() {
  static Registry<UserConverter> registry;
  return registry;
}

void add_user_converter(const std::string& key, UserConverter converter, const std::string& target,
                        const std::map<std::string, std::string>& versions) {
  TK_REQUIRE(InputError, is_key(key),
             "key must be such as 'aten::tanh', 'aten::add.Tensor' or 'onnx::Relu'; got '{}'", key);
  if (!target.empty()) expect_choice("target", target, {"cpu", "cuda", "tensorrt"});
  Condition condition{target};
  for (const auto& item : versions) {
    expect_choice("a key of versions", item.first, {"torch", "opset", "tensorrt", "tensorrt_rtx"});
    condition.versions.emplace(item.first, item.second);
  }
  user_converters().add(key, std::move(converter), std::move(condition), Author::user);
}

bool has_user_converter(const std::string& key, const Environment& environment) {
  return user_converters().find(key, environment).has_value();
}

UserOutcome convert_by_user(Builder& b, const std::string& key, const Environment& environment,
                            UserCall call) {
  const std::optional<UserConverter> converter = user_converters().find(key, environment);
  TK_ASSERT(converter.has_value());
  for (auto* arguments : {&call.operands, &call.attributes}) {
    for (UserArgument& argument : *arguments) argument.value = shown(b, argument.value);
  }
  const std::size_t assumptions = b.graph().assumptions.size();
  try {
    const Values values = (*converter)(b, call);
    TK_REQUIRE(UnsupportedError, values.size() == call.results,
               "the converter gives {} results where the operator has {}", values.size(),
               call.results);
    return {values};
  } catch (const Declined& reason) {
    b.graph().assumptions.resize(assumptions);
    return {std::nullopt, fmt::format("its converter declined: {}", reason.what())};
  }
}

std::string describe_absence(const std::string& key, std::vector<std::string> builtin) {
  for (const auto& entry : user_converters().entries_for(key)) {
    builtin.push_back(entry.condition.text());
  }
  std::vector<std::string> distinct;
  for (const std::string& text : builtin) {
    if (!contains(distinct, text)) distinct.push_back(text);
  }
  if (distinct.empty()) return key + " has no converter";
  return fmt::format("{} has no converter here, only for {}", key, fmt::join(distinct, " or for "));
}

}  // namespace tensorkiln::frontends
