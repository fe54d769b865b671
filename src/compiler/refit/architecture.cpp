#include "compiler/refit/architecture.h"

#include <fnmatch.h>

#include <nlohmann/json.hpp>

#include "compiler/compiler.h"
#include "runtime/graph_json.h"
#include "support/hash.h"

namespace tensorkiln::refit {
namespace {

using frontends::ByInput;
using frontends::ImportOptions;
using frontends::InputKey;
using frontends::StatedAxis;
using frontends::StatedShape;
using Json = nlohmann::json;

Json write_names(const Names& names) { return map(names, escape_bytes); }

Names read_names(const Json& names) {
  return map(names, [](const Json& name) { return unescape_bytes(name); });
}

Json write_facts(const Facts& facts) {
  return map(facts, [](const auto& fact) { return write_names({fact.first, fact.second}); });
}

Facts read_facts(const Json& facts) {
  return map(facts, [](const Json& fact) {
    return std::pair(unescape_bytes(fact.at(0)), unescape_bytes(fact.at(1)));
  });
}

template <class T, class Write>
Json write_by_input(const ByInput<T>& items, Write write) {
  return map(items, [&](const auto& item) {
    const auto* name = std::get_if<std::string>(&item.first);
    const Json key = name ? Json(escape_bytes(*name)) : Json(std::get<std::int64_t>(item.first));
    return Json::array({key, write(item.second)});
  });
}

template <class Read>
auto read_by_input(const Json& items, Read read) {
  return map(items, [&](const Json& item) {
    const Json& key = item.at(0);
    return std::pair(key.is_string() ? InputKey(unescape_bytes(key)) : key.get<std::int64_t>(),
                     read(item.at(1)));
  });
}

Json write_shape(const StatedShape& shape) {
  return map(shape, [](const StatedAxis& axis) {
    return Json{axis.min, axis.max, axis.step, axis.opt.value_or(-1), escape_bytes(axis.name)};
  });
}

StatedShape read_shape(const Json& shape) {
  return map(shape, [](const Json& item) {
    const auto number = [&](int index) { return item.at(index).get<std::int64_t>(); };
    StatedAxis axis{number(0), number(1), number(2), std::nullopt, unescape_bytes(item.at(4))};
    TK_REQUIRE(FormatError, axis.min >= 0 && axis.max >= axis.min && axis.step > 0,
               "an axis has no sizes");
    if (number(3) >= 0) axis.opt = number(3);
    return axis;
  });
}

Json write_dtype(DType dtype) { return enum_name(dtype); }

DType read_dtype(const Json& name) { return parse_enum<DType>(name.get<std::string>(), "a type"); }

Json write_import(const ImportOptions& import) {
  const auto write_type = [](const Type& type) {
    return Json::array({write_dtype(type.dtype), static_sizes(type.shape)});
  };
  return {{"shapes", write_by_input(import.shapes, write_shape)},
          {"types", write_by_input(import.types, write_dtype)},
          {"examples", write_by_input(import.examples, write_type)},
          {"outputs", write_names(import.outputs)},
          {"max_batch", import.max_batch.value_or(0)}};
}

ImportOptions read_import(const Json& json) {
  const auto read_type = [](const Json& type) {
    return Type{read_dtype(type.at(0)), to_shape(type.at(1).get<Ints>())};
  };
  ImportOptions import{
      read_by_input(json.at("shapes"), read_shape), read_by_input(json.at("types"), read_dtype),
      read_by_input(json.at("examples"), read_type), read_names(json.at("outputs"))};
  if (const auto most = json.at("max_batch").get<std::int64_t>(); most > 0) import.max_batch = most;
  return import;
}

Architecture read_architecture(const Json& json) {
  const auto read_link = [](const Json& link) {
    return Link{link.at(0).get<std::string>(), link.at(1).get<int>(), read_names(link.at(2))};
  };
  Architecture result{parse_enum<Kind>(json.at("kind").get<std::string>(), "its kind"),
                      unescape_bytes(json.at("obstacle")),
                      read_facts(json.at("state")),
                      read_facts(json.at("traits")),
                      read_names(json.at("in_training")),
                      unescape_bytes(json.at("interpreter")),
                      read_facts(json.at("fixed")),
                      map(json.at("ties"), read_names),
                      read_import(json.at("import")),
                      map(json.at("outline"), read_link),
                      read_names(json.value("unread", Json::array()))};
  if (const auto method = json.at("calibration").get<std::string>(); !method.empty()) {
    result.calibration = parse_enum<CalibrationMethod>(method, "its calibration");
  }
  result.has_tolerance = json.at("tolerance").get<bool>();
  return result;
}

}  // namespace

std::string encode(const Architecture& architecture) {
  const auto write_link = [](const Link& link) {
    return Json::array({link.digest, link.origin, write_names(link.weights)});
  };
  const std::optional<CalibrationMethod>& method = architecture.calibration;
  return Json{{"kind", enum_name(architecture.kind)},
              {"obstacle", escape_bytes(architecture.obstacle)},
              {"state", write_facts(architecture.state)},
              {"traits", write_facts(architecture.traits)},
              {"in_training", write_names(architecture.in_training)},
              {"interpreter", escape_bytes(architecture.interpreter)},
              {"fixed", write_facts(architecture.fixed)},
              {"ties", map(architecture.ties, write_names)},
              {"import", write_import(architecture.import)},
              {"outline", map(architecture.outline, write_link)},
              {"unread", write_names(architecture.unread)},
              {"calibration", method ? enum_name(*method) : ""},
              {"tolerance", architecture.has_tolerance}}
      .dump();
}

Architecture decode(const std::string& text) {
  if (text.empty()) return {};
  try {
    return read_architecture(Json::parse(text));
  } catch (const Error& error) {
    fail<FormatError>("the engine's record of its model is malformed: {}", error.what());
  } catch (const Json::exception& error) {
    fail<FormatError>("the engine's record of its model is malformed: {}", error.what());
  }
}

std::string with_precision(const std::string& text, const PrecisionOptions& options) {
  if (text.empty() || !options.calibration) return text;
  Architecture architecture = decode(text);
  architecture.calibration = options.calibration_method;
  architecture.has_tolerance = options.tolerance.has_value();
  return encode(architecture);
}

std::string digest_of(const Tensor& tensor) {
  const Tensor dense = tensor.dense(tensor.dtype);
  const auto bytes = static_cast<std::size_t>(dense.span_bytes());
  return digest(tensor.type().text() + digest({dense.as<char>(), bytes}));
}

Names differences(const Facts& engine, const Facts& model, const Names& ignore) {
  const auto matters = [&](const std::string& path) {
    return !any_of(ignore, [&](const std::string& pattern) {
      return pattern == path || ::fnmatch(pattern.c_str(), path.c_str(), 0) == 0;
    });
  };
  const auto subject = [](const std::string& path) {
    return path.empty() ? std::string("the model") : fmt::format("'{}'", path);
  };
  std::map<std::string, std::string> unmatched(model.begin(), model.end());
  Names found;
  for (const auto& [path, was] : engine) {
    const auto now = unmatched.extract(path);
    if ((now && now.mapped() == was) || !matters(path)) continue;
    found.push_back(now ? fmt::format("{} is {}, and was {}", subject(path), now.mapped(), was)
                        : fmt::format("{} is missing; it was {}", subject(path), was));
  }
  for (const auto& [path, now] : model) {
    if (unmatched.contains(path) && matters(path)) {
      found.push_back(fmt::format("{} is new; it is {}", subject(path), now));
    }
  }
  return found;
}

}  // namespace tensorkiln::refit
