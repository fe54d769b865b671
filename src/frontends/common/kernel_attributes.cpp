#include "frontends/common/kernel_attributes.h"

#include <nlohmann/json.hpp>

namespace tensorkiln::frontends {
namespace {

using Json = nlohmann::json;

constexpr int kDeepestList = 32;

Json encode(const std::string& name, const Datum& datum, int depth = 0) {
  if (datum.is_none()) return nullptr;
  if (const auto* truth = datum.as<bool>()) return *truth;
  if (const auto* text = datum.as<std::string>()) return *text;
  if (const auto* real = datum.as<double>()) {
    // JSON has no infinity and no NaN.
    return std::isfinite(*real) ? Json(*real) : Json{{"real", fmt::format("{}", *real)}};
  }
  if (const auto* items = datum.as<Data>(); items != nullptr && depth < kDeepestList) {
    return map(*items, [&](const Datum& item) { return encode(name, item, depth + 1); });
  }
  const auto* size = datum.as<Dim>();
  TK_RULE(size != nullptr && size->is_static(),
          "the attribute '{}' must be a fixed number, a string or a list of those; give a tensor "
          "or a size that varies as an input",
          name);
  return size->value();
}

Datum decode(const Json& json, int depth = 0) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_object()) return std::strtod(json.at("real").get<std::string>().c_str(), nullptr);
  TK_REQUIRE(FormatError, depth < kDeepestList, "a custom kernel's attributes nest too deeply");
  return map(json, [&](const Json& item) { return decode(item, depth + 1); });
}

}  // namespace

std::string encode_attributes(const KernelAttributes& attributes) {
  Json json = Json::object();
  for (const auto& item : attributes) json[item.first] = encode(item.first, item.second);
  try {
    return json.dump();
  } catch (const Json::exception& error) {
    fail<InputError>("the text in a kernel's attributes must be UTF-8: {}", error.what());
  }
}

KernelAttributes decode_attributes(const std::string& json) {
  try {
    const Json parsed = Json::parse(json);
    KernelAttributes attributes;
    for (const auto& item : parsed.get_ref<const Json::object_t&>()) {
      attributes[item.first] = decode(item.second);
    }
    return attributes;
  } catch (const Json::exception& error) {
    fail<FormatError>("a custom kernel's attributes are damaged: {}", error.what());
  }
}

}  // namespace tensorkiln::frontends
