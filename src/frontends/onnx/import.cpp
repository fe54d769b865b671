#include "frontends/onnx/import.h"

#include "frontends/common/file_format.h"
#include "frontends/onnx/importer.h"
#include "frontends/onnx/reader.h"
#include "support/file.h"

namespace tensorkiln::frontends::onnx {
namespace {

/// Runs `work`, and puts the file's name before whatever it throws.
template <class Work>
auto naming(const std::filesystem::path& path, Work work) {
  try {
    return work();
  } catch (const FormatError& error) {
    fail<FormatError>("{} cannot be read: {}", path.string(), error.what());
  } catch (const UnsupportedError& error) {
    fail<UnsupportedError>("{} cannot be compiled: {}", path.string(), error.what());
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", path.string(), error.what());
  }
}

Names wanted_outputs(const StoredGraph& graph, const ImportOptions& options) {
  for (const std::string& name : options.outputs) {
    const auto makes = [&](const StoredNode& node) { return contains(node.outputs, name); };
    TK_REQUIRE(
        InputError,
        !name.empty() && (any_of(graph.nodes, makes) || graph.initializers.contains(name) ||
                          contains(names_of(graph.inputs), name)),
        "outputs must name values of the graph, and it has no '{}'; its own outputs are '{}'", name,
        fmt::join(names_of(graph.outputs), "', '"));
  }
  Names outputs = options.outputs.empty() ? names_of(graph.outputs) : options.outputs;
  TK_REQUIRE(FormatError, !outputs.empty(), "its graph has no outputs");
  return outputs;
}

/// An input that has an initializer is a weight. One that a cut graph does not read is dropped,
/// unless the user names it.
std::vector<FileInput> find_inputs(const StoredGraph& graph, const ImportOptions& options) {
  const bool is_cut = !options.outputs.empty();
  const NodeOrder part = is_cut ? order_nodes(graph, options.outputs) : NodeOrder();
  std::vector<FileInput> inputs;
  std::set<std::string_view> seen;
  for (const Declaration& input : graph.inputs) {
    TK_REQUIRE(FormatError, seen.insert(input.name).second, "two inputs are named '{}'",
               input.name);
    if (graph.initializers.contains(input.name)) continue;
    const auto names_it = [&](const auto& item) { return item.first == InputKey(input.name); };
    const bool is_stated = any_of(options.shapes, names_it) || any_of(options.examples, names_it);
    const bool is_read = std::binary_search(part.sources.begin(), part.sources.end(), input.name);
    if (is_cut && !is_read && !is_stated) continue;
    TK_REQUIRE(UnsupportedError, input.kind == "tensor",
               "the input '{}' is a {}, which an engine cannot take", input.name, input.kind);
    TK_REQUIRE(UnsupportedError, holder_of(input.element) && !is_narrow(input.element),
               "the input '{}' is of the type {}, which an engine cannot take", input.name,
               input.element);
    inputs.push_back({input.name, *holder_of(input.element)});
    if (!input.shape) continue;
    inputs.back().shape = map(*input.shape, [](const DeclaredSize& size) {
      return FileAxis{size.value, size.name};
    });
  }
  return inputs;
}

/// Imports until the ranges of the inputs' open sizes are settled, and then uses the importer.
template <class Use>
auto with_importer(const StoredModel& model, const std::filesystem::path& path,
                   const ImportOptions& options, Use use) {
  const Names outputs = naming(path, [&] { return wanted_outputs(model.graph, options); });
  OpenSizes open(naming(path, [&] { return find_inputs(model.graph, options); }), options);
  while (true) {
    Importer importer(model, path, options, open);
    try {
      naming(path, [&] { importer.run(outputs); });
    } catch (const ImportAgain&) {
      continue;
    }
    if (open.has_changed()) continue;
    if (!open.text().empty()) {
      options.log(LogLevel::info, "{} leaves sizes open, and these ranges are used: {}",
                  path.string(), open.text());
    }
    return use(importer);
  }
}

/// The other operators that train are random or have no converter, and so are refused.
void warn_of_training(const StoredGraph& graph, const std::filesystem::path& path, const Log& log) {
  for (const StoredNode& node : graph.nodes) {
    const auto found = node.attributes.find("training_mode");
    if (node.key != "onnx::BatchNormalization" || found == node.attributes.end()) continue;
    const auto* mode = std::get_if<std::int64_t>(&found->second);
    if (mode == nullptr || *mode == 0) continue;
    log(LogLevel::warning,
        "{} was exported in training mode: the node '{}' uses each batch's own statistics. Export "
        "the model in eval mode.",
        path.string(), node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
    return;
  }
}

Graph import_model(const StoredModel& model, const std::filesystem::path& path,
                   const ImportOptions& options) {
  if (const auto own = model.opsets.find("onnx");
      own != model.opsets.end() && own->second > kNewestOpset) {
    options.log(LogLevel::warning, "{} has opset {}; its operators are read as those of opset {}",
                path.string(), own->second, kNewestOpset);
  }
  warn_of_training(model.graph, path, options.log);
  return with_importer(model, path, options, [](Importer& importer) { return importer.finish(); });
}

}  // namespace

Graph import_file(const std::filesystem::path& path, const ImportOptions& options) {
  if (options.contents) return import_bytes(*options.contents, options, path);
  reject_failed_download(path, MappedFile(path).bytes());
  return import_model(naming(path, [&] { return read_file(path); }), path, options);
}

Graph import_bytes(std::string_view bytes, const ImportOptions& options,
                   const std::filesystem::path& name) {
  return import_model(naming(name, [&] { return read_bytes(bytes); }), name, options);
}

std::vector<std::string> find_deciding_inputs(std::string_view bytes,
                                              const ImportOptions& options) {
  const std::filesystem::path name = "the ONNX model";
  return with_importer(naming(name, [&] { return read_bytes(bytes); }), name, options,
                       [](const Importer& importer) { return importer.deciding_inputs(); });
}

}  // namespace tensorkiln::frontends::onnx
