#include "frontends/mxnet/weights.h"

#include "frontends/mxnet/params.h"

namespace tensorkiln::frontends::mxnet {
namespace {

std::string list_some(std::vector<std::string> names) {
  constexpr std::size_t kMostListed = 6;
  const std::size_t more = names.size() - std::min(names.size(), kMostListed);
  names.resize(names.size() - more);
  return fmt::format("'{}'{}", fmt::join(names, "', '"),
                     more == 0 ? "" : fmt::format(" and {} more", more));
}

}  // namespace

Weights::Weights(const std::filesystem::path& symbol_path, const ImportOptions& options)
    : symbol_path_(symbol_path) {
  if (options.weights) {
    source_ = "params";
    for (const auto& item : *options.weights) add(item.first, item.second);
    return;
  }
  std::vector<std::filesystem::path> files{options.params};
  if (options.params.empty())
    files = options.contents ? decltype(files)() : find_params(symbol_path);
  if (files.empty()) return;
  TK_REQUIRE(InputError, files.size() == 1,
             "{} has several .params files beside it; choose one with params: {}",
             symbol_path.string(),
             list_some(map(files, [](const auto& file) { return file.filename().string(); })));
  source_ = files[0];
  for (const NamedArray& array : read_params(files[0])) add(array.name, array.tensor);
}

void Weights::add(const std::string& name, const Tensor& tensor) {
  const bool has_kind = name.starts_with("arg:") || name.starts_with("aux:");
  tensors_.insert_or_assign(has_kind ? name.substr(4) : name, tensor);
}

const Tensor* Weights::find(const std::string& variable) const {
  const auto found = tensors_.find(variable);
  return found == tensors_.end() ? nullptr : &found->second;
}

void Weights::report_missing(const std::vector<std::string>& variables,
                             const SymbolFile& symbol) const {
  const std::string model = symbol_path_.string();
  TK_REQUIRE(InputError, !source_.empty(),
             "{} needs the weights {}, and no .params file with its prefix lies beside it; give "
             "one with params",
             model, list_some(variables));
  const bool some_match = any_of(symbol.nodes, [&](const SymbolNode& node) {
    return node.is_variable() && tensors_.contains(node.name);
  });
  TK_REQUIRE(FormatError, !some_match && !tensors_.empty(),
             "{} lacks the weights {}, which {} needs", source_, list_some(variables), model);
  const std::vector<std::string> names = map(tensors_, [](const auto& item) { return item.first; });
  TK_REQUIRE(FormatError, !names[0].empty(),
             "the arrays in {} have no names, so they cannot be matched with the weights of {}",
             source_, model);
  const bool are_paths =
      any_of(names, [](const std::string& name) { return name.find('.') != std::string::npos; }) ||
      contains(names, "weight");
  fail<FormatError>("the names in {} ({}) do not match the weights of {} ({}): {}", source_,
                    list_some(names), model, list_some(variables),
                    are_paths ? "Gluon's save_parameters wrote it; write both files with the "
                                "block's export() instead"
                              : "it belongs to another model");
}

}  // namespace tensorkiln::frontends::mxnet
