#include "compiler/refit/matching.h"

#include <algorithm>
#include <set>

#include "compiler/model_files.h"
#include "compiler/refit/outline.h"
#include "frontends/common/file_format.h"
#include "frontends/mxnet/params.h"
#include "support/file.h"

namespace tensorkiln::refit {
namespace {

constexpr std::string_view kOtherArchitecture =
    "the model has another architecture than the engine";

void refuse_if_any(Names reasons, std::string_view what, std::string_view advice = "") {
  constexpr std::size_t kMostListed = 8;
  if (reasons.empty()) return;
  if (reasons.size() > kMostListed + 1) {
    reasons[kMostListed] = fmt::format("and {} more", reasons.size() - kMostListed);
    reasons.resize(kMostListed + 1);
  }
  fail<InputError>("{}:\n  {}{}{}", what, fmt::join(reasons, "\n  "), advice.empty() ? "" : "\n",
                   advice);
}

std::string_view title_of(Kind kind) {
  switch (kind) {
    case Kind::module: return "a PyTorch module";
    case Kind::program: return "an exported program";
    case Kind::onnx: return "an ONNX model";
    case Kind::mxnet: return "an MXNet model";
    default: return "a mapping of tensors";
  }
}

bool is_pytorchs(Kind kind) { return kind == Kind::module || kind == Kind::program; }

void expect_kind(bool fits, Kind engine, std::string_view given) {
  TK_REQUIRE(InputError, fits, "the engine was built from {}, so refit takes one{}; got {}",
             title_of(engine),
             is_pytorchs(engine)     ? " or its state_dict()"
             : engine == Kind::mxnet ? " or its params"
                                     : "",
             given);
}

bool are_equal(const Tensor& a, const Tensor& b) {
  return (a.data == b.data && a.type() == b.type() && a.strides == b.strides) ||
         digest_of(a) == digest_of(b);
}

std::string describe_untied(const std::string& first, const std::string& second) {
  return fmt::format("'{}' and '{}' differ, and were one tensor", first, second);
}

Weights weights_in(const Graph& imported) {
  Weights weights;
  for (const Node& node : imported.nodes()) {
    const auto* source = node.op.as<Constant>();
    if (source != nullptr && !source->name.empty()) {
      weights[source->name] = *imported.data(node.output());
    }
  }
  return weights;
}

std::string describe_link(const Graph& graph, const std::vector<Link>& outline, std::size_t index) {
  if (index == 0) return "its inputs";
  const int origin = index < outline.size() ? outline[index].origin : -1;
  if (origin < 0 || origin >= std::ssize(graph.origins)) return "its outputs";
  const Origin& node = graph.origins[origin];
  return fmt::format("the node '{}' ({})", node.module, node.call);
}

Weights match_outline(const CompiledModel& engine, const std::vector<Link>& ours,
                      const Graph& imported) {
  const std::vector<Link> theirs = outline_of(imported);
  const auto is_alike = [](const Link& a, const Link& b) {
    return a.digest == b.digest && a.weights.size() == b.weights.size();
  };
  const auto [our_end, their_end] = std::ranges::mismatch(ours, theirs, is_alike);
  if (our_end != ours.end() || their_end != theirs.end()) {
    const auto index = static_cast<std::size_t>(our_end - ours.begin());
    const std::string was = describe_link(engine.graph(), ours, index);
    const std::string now = describe_link(imported, theirs, index);
    fail<InputError>("{}: the first difference is in {}{}", kOtherArchitecture, now,
                     now != was ? ", where the engine has " + was
                     : index == 0
                         ? ""
                         : ": an attribute, an operand, a weight's shape or a single number");
  }

  const Weights given = weights_in(imported);
  std::map<std::string, std::string> sources;
  std::set<std::string> untied;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    for (std::size_t k = 0; k < ours[i].weights.size(); ++k) {
      const std::string& name = theirs[i].weights[k];
      const std::string& first = sources.try_emplace(ours[i].weights[k], name).first->second;
      if (!are_equal(given.at(first), given.at(name))) untied.insert(describe_untied(first, name));
    }
  }
  refuse_if_any({untied.begin(), untied.end()}, kOtherArchitecture,
                "An exporter may have merged weights that were equal. Compile the model again.");
  Weights weights;
  for (const auto& [name, source] : sources) weights[name] = given.at(source);
  return weights;
}

/// With no symbol, only the names say that they belong to this model.
Weights match_params(const CompiledModel& engine, const Architecture& architecture,
                     const Weights& params) {
  Weights unmatched;
  for (const auto& [name, tensor] : params) {
    const bool has_kind = name.starts_with("arg:") || name.starts_with("aux:");
    unmatched[has_kind ? name.substr(4) : name] = tensor;
  }
  Weights weights;
  Names reasons;
  std::set<std::string> seen;
  for (const Link& link : architecture.outline) {
    for (const std::string& name : link.weights) {
      if (seen.insert(name).second && !weights.insert(unmatched.extract(name)).inserted) {
        reasons.push_back(fmt::format("'{}' is missing", name));
      }
    }
  }
  // A file that was saved from an executor's arguments has the last batch among them.
  for (const Port& input : engine.graph().inputs()) unmatched.erase(input.name);
  for (const std::string& name : architecture.unread) unmatched.erase(name);
  const bool is_cut = !architecture.import.outputs.empty();
  for (const auto& item : unmatched) {
    if (!is_cut && !item.first.ends_with("label")) {
      reasons.push_back(fmt::format("'{}' is no weight of the engine", item.first));
    }
  }
  refuse_if_any(reasons, "the params are not those of the engine's model",
                "Give the symbol too, and weights are matched by their places in it.");
  return weights;
}

bool holds_params(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) &&
         frontends::detect_format(MappedFile(path).bytes()) == frontends::FileFormat::mxnet_params;
}

}  // namespace

Names wanted_tensors(const CompiledModel& engine, const Architecture& architecture) {
  std::set<std::string> names;
  for (const Node& node : engine.graph().nodes()) {
    if (const auto* source = node.op.as<Constant>()) names.insert(source->name);
  }
  for (const Names& tie : architecture.ties) {
    if (any_of(tie, [&](const std::string& name) { return names.contains(name); })) {
      names.insert(tie.begin(), tie.end());
    }
  }
  for (const auto& fact : architecture.fixed) names.insert(fact.first);
  names.erase("");
  return {names.begin(), names.end()};
}

Weights match_described(const Architecture& engine, const Architecture& model, Weights tensors,
                        Names ignore, const Log& log) {
  const bool is_whole = model.kind != Kind::none;
  expect_kind(is_whole ? model.kind == engine.kind : is_pytorchs(engine.kind), engine.kind,
              title_of(model.kind));
  refuse_if_any(differences(engine.state, model.state, ignore), kOtherArchitecture);
  if (is_whole) {
    if (model.interpreter != engine.interpreter) {
      log(LogLevel::info, "The engine was built under another Python, so no code is compared.");
      ignore.emplace_back("*()");
    }
    refuse_if_any(differences(engine.traits, model.traits, ignore), kOtherArchitecture,
                  "If the results do not depend on one of these, name it in `ignore`.");
  }

  Names reasons;
  for (const auto& [name, was] : engine.fixed) {
    if (tensors.contains(name) && digest_of(tensors.at(name)) != was) {
      reasons.push_back(fmt::format("'{}' has other values", name));
    }
  }
  refuse_if_any(reasons, "the model changes tensors that became part of the engine's graph",
                "Compile it again. Parameters and buffers of its own submodules can be replaced.");
  for (const Names& tie : engine.ties) {
    const auto first =
        std::ranges::find_if(tie, [&](auto& name) { return tensors.contains(name); });
    if (first == tie.end()) continue;
    for (const std::string& name : tie) {
      const Tensor& tensor = tensors.try_emplace(name, tensors.at(*first)).first->second;
      if (!are_equal(tensor, tensors.at(*first))) reasons.push_back(describe_untied(*first, name));
    }
  }
  refuse_if_any(reasons, kOtherArchitecture);
  if (is_whole && model.in_training != engine.in_training) {
    log(LogLevel::warning, "The engine stays in the mode that it was compiled in, though {}.",
        model.in_training.size() > engine.in_training.size() ? "the model is now in training mode"
                                                             : "the model has left training mode");
  }
  return tensors;
}

Weights match_file(const CompiledModel& engine, const Architecture& architecture,
                   const std::filesystem::path& path, const frontends::ImportOptions& given) {
  const Kind kind = architecture.kind;
  if (path.empty() || (!given.contents && holds_params(path))) {
    expect_kind(kind == Kind::mxnet, kind, "weights alone");
    TK_REQUIRE(InputError, path.empty() || (given.params.empty() && !given.weights),
               "params goes with a symbol, and {} holds params itself", path.string());
    if (given.weights) return match_params(engine, architecture, *given.weights);
    Weights params;
    for (const NamedArray& each :
         frontends::mxnet::read_params(path.empty() ? given.params : path)) {
      params[each.name] = each.tensor;
    }
    return match_params(engine, architecture, params);
  }

  expect_kind(!is_pytorchs(kind), kind, path.string());
  frontends::ImportOptions import = architecture.import;
  import.contents = given.contents;
  import.params = given.params;
  import.weights = given.weights;
  CompileOptions options;
  options.target = engine.data().target;
  options.log_level = LogLevel::error;
  const Graph imported = [&] {
    try {
      return import_model(path, import, options);
    } catch (const InputError& error) {
      fail<InputError>("the model cannot be read as the engine's was: {}", error.what());
    }
  }();
  return match_outline(engine, architecture.outline, imported);
}

}  // namespace tensorkiln::refit
