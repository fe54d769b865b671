#include "frontends/common/user_converters.h"
#include "frontends/mxnet/call.h"
#include "frontends/mxnet/import.h"
#include "frontends/mxnet/outputs.h"
#include "frontends/mxnet/params.h"
#include "frontends/mxnet/weights.h"
#include "support/file.h"

namespace tensorkiln::frontends::mxnet {
namespace {

SymbolFile read_symbol(const std::filesystem::path& path, const ImportOptions& options) {
  try {
    return options.contents ? parse_symbol(*options.contents)
                            : parse_symbol(MappedFile(path).bytes());
  } catch (const FormatError& error) {
    fail<FormatError>("cannot read {}: {}", path.string(), error.what());
  }
}

/// A file marks no variable as a weight. These are the inputs that normally are.
bool is_weight_slot(const SymbolNode& node, std::size_t input) {
  constexpr std::array<std::string_view, 14> kLayers{"Convolution",
                                                     "Convolution_v1",
                                                     "Deconvolution",
                                                     "FullyConnected",
                                                     "BatchNorm",
                                                     "BatchNorm_v1",
                                                     "CuDNNBatchNorm",
                                                     "InstanceNorm",
                                                     "LayerNorm",
                                                     "GroupNorm",
                                                     "LeakyReLU",
                                                     "Embedding",
                                                     "_contrib_SyncBatchNorm",
                                                     "_contrib_SparseEmbedding"};
  return (input >= 1 && contains(kLayers, node.op)) || (input == 1 && node.op == "RNN");
}

FileInput describe_input(const SymbolNode& node, const SymbolFile& symbol) {
  FileInput input{node.name, DType::float32, std::nullopt, true};
  const auto hint = [&](const char* key) -> std::optional<MaybeInts> {
    const auto found = node.attributes.find(key);
    return found == node.attributes.end() ? std::nullopt : parse_integers(found->second);
  };
  if (const auto flag = hint("__dtype__"); flag && flag->size() == 1) {
    input.dtype = dtype_of_flag(flag->front().value_or(-1)).value_or(input.dtype);
  }
  if (const auto shape = hint("__shape__"); shape && !shape->empty() && shape->front()) {
    input.shape = map(*shape, [&](std::optional<std::int64_t> size) {
      return size.value_or(-1) < (symbol.numpy_shapes ? 0 : 1) ? FileAxis{} : FileAxis{size};
    });
  }
  return input;
}

class Importer {
 public:
  Importer(const std::filesystem::path& path, const ImportOptions& options)
      : path_(path),
        options_(options),
        symbol_(read_symbol(path, options)),
        weights_(path, options),
        report_(graph_, path, options.log),
        result_counts_(count_results(symbol_)),
        results_(symbol_.nodes.size()) {}

  Graph import() {
    const std::vector<NamedEntry> outputs = choose_outputs(symbol_, options_.outputs, path_);
    const std::vector<bool> live = find_live(outputs);
    declare_variables(live);
    for (std::size_t i = 0; i < symbol_.nodes.size(); ++i) {
      if (live[i] && !symbol_.nodes[i].is_variable()) visit(i);
    }
    report_.finish();
    for (const NamedEntry& each : name_results(symbol_)) {
      const Values& values = results_[each.entry.node];
      if (each.entry.index < values.size())
        graph_.labels.push_back({each.name, result(each.entry), origins_[each.entry.node]});
    }
    declare_outputs(graph_, map(outputs, [&](const NamedEntry& output) { return port(output); }),
                    options_);
    verify(graph_);
    return std::move(graph_);
  }

 private:
  /// By node, whether an output needs it.
  std::vector<bool> find_live(const std::vector<NamedEntry>& outputs) const {
    std::vector<bool> live(symbol_.nodes.size());
    for (const NamedEntry& output : outputs) live[output.entry.node] = true;
    for (std::size_t i = live.size(); i-- > 0;) {
      const SymbolNode& node = symbol_.nodes[i];
      for (std::size_t k = 0; live[i] && k < node.inputs.size(); ++k) {
        if (!is_label(node, k)) live[node.inputs[k].node] = true;
      }
    }
    return live;
  }

  bool user_names(const std::string& input) const {
    const auto names = [&](const auto& item) { return item.first == InputKey(input); };
    return any_of(options_.shapes, names) || any_of(options_.examples, names);
  }

  void expect_weights(const std::vector<bool>& live) const {
    // A variable that a layer takes as its data is an input, even if another takes it as a weight.
    std::vector<bool> is_weight(live.size());
    std::vector<bool> is_data(live.size());
    for (std::size_t i = 0; i < live.size(); ++i) {
      const SymbolNode& node = symbol_.nodes[i];
      for (std::size_t k = 0; live[i] && k < node.inputs.size(); ++k) {
        (is_weight_slot(node, k) ? is_weight : is_data)[node.inputs[k].node] = true;
      }
    }
    std::vector<std::string> missing;
    for (std::size_t i = 0; i < live.size(); ++i) {
      const SymbolNode& node = symbol_.nodes[i];
      // Gluon writes a storage type for each of its parameters, and none for its inputs.
      const bool is_gluons =
          node.attributes.contains("__storage_type__") && node.attributes.contains("__lr_mult__");
      const bool is_learned = (is_weight[i] && !is_data[i]) || is_gluons;
      if (live[i] && node.is_variable() && is_learned && weights_.find(node.name) == nullptr &&
          !user_names(node.name)) {
        missing.push_back(node.name);
      }
    }
    if (!missing.empty()) weights_.report_missing(missing, symbol_);
  }

  void declare_variables(const std::vector<bool>& live) {
    expect_weights(live);
    // Variables of one name are one array.
    std::map<std::string, MaybeValue> values;
    std::vector<FileInput> inputs;
    for (std::size_t i = 0; i < live.size(); ++i) {
      const SymbolNode& node = symbol_.nodes[i];
      if (!live[i] || !node.is_variable() || !values.emplace(node.name, std::nullopt).second)
        continue;
      const Tensor* weight = weights_.find(node.name);
      // A file that was saved from an executor's arguments has the last batch among them.
      if (weight != nullptr && !user_names(node.name) && node.name != "data") {
        values[node.name] = builder_.constant(*weight, node.name);
      } else {
        inputs.push_back(describe_input(node, symbol_));
        if (!node.attributes.contains("__dtype__")) inputs.back().dtype = type_of_layers(i);
      }
    }
    sort_gluon_inputs(inputs);
    try {
      const Values declared = declare_inputs(graph_, inputs, options_);
      for (std::size_t i = 0; i < inputs.size(); ++i) values[inputs[i].name] = declared[i];
    } catch (const InputError& error) {
      fail<InputError>("{}: {}", path_.string(), error.what());
    }
    for (std::size_t i = 0; i < live.size(); ++i) {
      if (live[i] && symbol_.nodes[i].is_variable()) results_[i] = {*values[symbol_.nodes[i].name]};
    }
  }

  /// MXNet infers an input's type from the weights of the convolution or product that reads it.
  DType type_of_layers(std::size_t variable) const {
    for (const SymbolNode& node : symbol_.nodes) {
      const bool multiplies = node.op.ends_with("onvolution") || node.op == "FullyConnected";
      if (!multiplies || node.inputs.size() < 2 || node.inputs[0].node != variable) continue;
      if (const Tensor* weight = weights_.find(symbol_.nodes[node.inputs[1].node].name)) {
        return weight->dtype;
      }
    }
    return DType::float32;
  }

  /// Gluon numbers a block's arguments, and the file lists them as the graph first reads them.
  static void sort_gluon_inputs(std::vector<FileInput>& inputs) {
    const bool numbered = all_of(inputs, [](const FileInput& input) {
      return input.name.starts_with("data") &&
             input.name.find_first_not_of("0123456789", 4) == std::string::npos;
    });
    if (!numbered) return;
    std::sort(inputs.begin(), inputs.end(), [](const FileInput& a, const FileInput& b) {
      return std::pair(a.name.size(), a.name) < std::pair(b.name.size(), b.name);
    });
  }

  void visit(std::size_t index) {
    const SymbolNode& node = symbol_.nodes[index];
    const std::string key = key_of(node);
    const int origin = origins_[index] = report_.add(key, node.name);
    try {
      TK_SUPPORTED(converters().find(key, options_.environment) ||
                       has_user_converter(key, options_.environment),
                   "{}", describe_absence(key));
      std::vector<MaybeValue> inputs;
      for (const Entry& entry : node.inputs) {
        const bool skipped = is_label(node, inputs.size());
        if (!skipped && results_[entry.node].empty()) return;  // An earlier node failed.
        inputs.push_back(skipped ? std::nullopt : MaybeValue(result(entry)));
      }
      results_[index] = convert(key, index, inputs, origin);
    } catch (const UnsupportedError& error) {
      report_.fail(origin, error.what());
    } catch (const InputError& error) {
      report_.fail(origin, error.what());
    }
  }

  /// An operator that the user wrote in Python goes by the name that it was registered under.
  static std::string key_of(const SymbolNode& node) {
    const auto type = node.attributes.find("op_type");
    return "mxnet::" +
           (node.op == "Custom" && type != node.attributes.end() ? type->second : node.op);
  }

  Values convert(const std::string& key, std::size_t index, const std::vector<MaybeValue>& inputs,
                 int origin) {
    const SymbolNode& node = symbol_.nodes[index];
    builder_.provenance.origin = origin;
    Call call(builder_, symbol_, node, inputs);
    if (node.op == "Custom") call.ignore({"op_type"});

    UserOutcome outcome;
    if (has_user_converter(key, options_.environment)) {
      UserCall offered;
      offered.results = result_counts_[index];
      for (const MaybeValue& input : inputs) offered.add_operand(input);
      for (const std::string& name : call.unread()) offered.add_attribute(name, call.datum(name));
      outcome = convert_by_user(builder_, key, options_.environment, std::move(offered));
    }
    if (!outcome.values) {
      const std::optional<Converter> converter = converters().find(key, options_.environment);
      TK_SUPPORTED(converter, "{}", outcome.refusal);
      outcome.values = (*converter)(builder_, call);
      TK_SUPPORTED(call.unread().empty(), "the attribute '{}' is not supported",
                   fmt::join(call.unread(), "', '"));
    }
    const DType type = call.result_type();
    return map(*outcome.values, [&](Value value) {
      // Only under NumPy's rules does MXNet have arrays with no axes.
      if (builder_.rank(value) == 0 && !symbol_.numpy_shapes) value = builder_.reshape(value, {1});
      return builder_.dtype(value) == compute_type(type) ? builder_.cast(value, type) : value;
    });
  }

  Value result(const Entry& entry) const {
    const Values& values = results_[entry.node];
    TK_SUPPORTED(entry.index < values.size(), "output {} of node '{}' does not exist at inference",
                 entry.index, symbol_.nodes[entry.node].name);
    return values[entry.index];
  }

  Port port(const NamedEntry& output) const {
    try {
      return {output.name, result(output.entry)};
    } catch (const UnsupportedError& error) {
      fail<UnsupportedError>("{} cannot be compiled: {}", path_.string(), error.what());
    }
  }

  std::filesystem::path path_;
  const ImportOptions& options_;
  SymbolFile symbol_;
  Weights weights_;
  Graph graph_;
  Builder builder_{graph_};
  NodeReport report_;
  std::vector<std::size_t> result_counts_;
  /// By node. Empty for one that is dead or has failed.
  std::vector<Values> results_;
  std::map<std::size_t, int> origins_;  ///< By node.
};

}  // namespace

Graph import_file(const std::filesystem::path& path, const ImportOptions& options) {
  return Importer(path, options).import();
}

std::filesystem::path complete_prefix(const std::filesystem::path& path) {
  std::error_code ignored;
  const std::filesystem::path symbol = path.string() + "-symbol.json";
  const bool is_prefix =
      !std::filesystem::is_regular_file(path, ignored) && std::filesystem::exists(symbol, ignored);
  return is_prefix ? symbol : path;
}

}  // namespace tensorkiln::frontends::mxnet
