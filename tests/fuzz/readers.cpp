#include "fuzz/readers.h"

#include <fstream>
#include <map>

#include "arrays/array_files.h"
#include "arrays/image.h"
#include "compiler/model_files.h"
#include "frontends/mxnet/params.h"
#include "ops/control.h"
#include "runtime/section_file.h"
#include "support/hash.h"
#include "support/text.h"

namespace tensorkiln::fuzz {
namespace {

using Path = std::filesystem::path;

Path write_part(const Path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary).write(bytes.data(), std::ssize(bytes));
  return path;
}

CompileOptions quiet_options() {
  CompileOptions options;
  options.target = "cpu";
  options.tune = Tune::none;
  options.threads = 1;
  options.log = [](LogLevel, std::string_view) {};
  return options;
}

/// Whether it costs little to build and run at every size in its ranges.
bool is_cheap(const Graph& graph) {
  constexpr int kMostValues = 150;
  constexpr std::int64_t kMostElements = 1 << 10;
  constexpr std::int64_t kMostTrips = 16;
  for (Value value{0}; value.id < graph.value_count(); ++value.id) {
    const Type& type = graph.type(value);
    const auto is_long = [](const Dim& size) { return size.bounds().max > kMostElements; };
    if (any_of(type.shape, is_long) || is_long(type.elements())) return false;
  }
  return graph.value_count() <= kMostValues && all_of(graph.nodes(), [](const Node& node) {
           const auto* loop = node.op.as<ops::Loop>();
           if (loop != nullptr && (loop->conditional || loop->trips.bounds().max > kMostTrips)) {
             return false;
           }
           return all_of(node.op.bodies(), [](const Body& body) { return is_cheap(*body); });
         });
}

/// Runs the engine at each end of its ranges, where a forged size would reach past a buffer.
void run_at_ends(const Engine& engine) {
  Context context = engine.context();
  for (const auto end : {&AxisRange::max, &AxisRange::min}) {
    Tensors held;
    bool varies = false;
    for (const TensorInfo& input : engine.inputs()) {
      const Ints sizes = map(input.shape, [&](const AxisRange& axis) { return axis.*end; });
      varies |= any_of(input.shape, [](const AxisRange& axis) { return axis.min != axis.max; });
      held.push_back(Tensor::scalar(input.dtype, 1.0).broadcast_to(sizes).clone(input.dtype));
      context.bind(input.name, held.back().view());
    }
    for (const TensorInfo& output : engine.outputs()) {
      held.push_back(Tensor::empty(output.dtype, context.shape(output.name)));
      context.bind(output.name, held.back().view());
    }
    context.run();
    if (!varies) return;
  }
}

/// Building takes many times as long as reading, so it is done for a quarter of the inputs.
void import_and_run(std::string_view bytes, const Path& path,
                    const frontends::ImportOptions& import) {
  CompileOptions options = quiet_options();
  Graph graph = import_model(path, import, options);
  if (checksum(bytes) % 4 != 0 || !is_cheap(graph)) return;
  run_at_ends(Engine(compile(std::move(graph), options)));
}

/// Parts are sections, and get right checksums, as those of a forged file would.
void read_engine(std::string_view bytes, const Path& folder) {
  const Path path = folder / "net.kiln";
  const Sections sections = split_parts(bytes);
  if (sections.size() > 1) {
    write_sections(path, sections);
  } else {
    write_part(path, bytes);
  }
  if (is_cheap(read_engine_file(path).graph)) run_at_ends(Engine::load(path, quiet_options()));
}

void read_onnx(std::string_view bytes, const Path& folder) {
  write_part(folder / "net.data", std::string(256, '\1'));
  import_and_run(bytes, write_part(folder / "net.onnx", bytes), {});
}

/// The parts are the symbol, the params, and a line `name:shape` for each input.
void read_mxnet(std::string_view bytes, const Path& folder) {
  std::vector<std::string_view> parts = split_parts(bytes);
  parts.resize(3);
  BuildOptions options;
  options.params = write_part(folder / "net-0000.params", parts[1]);
  for (const std::string_view line : split(parts[2], '\n')) {
    const std::vector<std::string_view> words = split(line, ':');
    if (words.size() == 2) options.shapes.emplace(words[0], words[1]);
  }
  import_and_run(bytes, write_part(folder / "net-symbol.json", parts[0]), import_options(options));
}

void read_params(std::string_view bytes, const Path& folder) {
  frontends::mxnet::read_params(write_part(folder / "net-0000.params", bytes));
}

/// Several parts are the members of an archive, and get right checksums.
void read_numpy(std::string_view bytes, const Path& folder) {
  std::vector<ZipMember> members;
  for (const std::string_view part : split_parts(bytes)) {
    members.push_back({fmt::format("{}.npy", members.size()), std::string(part)});
  }
  const Path path = write_part(folder / "arrays", members.size() > 1 ? to_zip(members) : bytes);
  for (const std::string& name : ArrayStream::names_in(path)) {
    try {
      ArrayStream stream(path, name);
      for (const std::int64_t rows : {std::int64_t{1}, stream.rows_left()}) stream.take(rows);
    } catch (const FormatError&) {
      continue;  // A stream refuses some arrays that can be read whole.
    }
  }
  for (const NamedArray& array : read_arrays(path)) to_npy(array.tensor);
}

/// A line for each input of a small model whose sizes are sums, products and quotients of theirs.
void read_shapes(std::string_view text, const Path& /*folder*/) {
  BuildOptions options;
  for (const std::string_view line : split(text, '\n')) {
    options.shapes.emplace(std::to_string(options.shapes.size()), line);
  }
  frontends::ImportOptions import = import_options(options);
  import.contents = R"json({"heads": [[5, 0], [6, 0]], "nodes": [
    {"op": "null", "name": "a", "inputs": []},
    {"op": "null", "name": "b", "inputs": []},
    {"op": "Concat", "name": "c", "inputs": [[0, 0], [1, 0]], "attrs": {"num_args": "2"}},
    {"op": "Pooling", "name": "d", "inputs": [[2, 0]],
     "attrs": {"kernel": "(3, 3)", "stride": "(2, 2)", "pooling_convention": "full"}},
    {"op": "Flatten", "name": "e", "inputs": [[3, 0]]},
    {"op": "tile", "name": "f", "inputs": [[4, 0]], "attrs": {"reps": "(2, 3)"}},
    {"op": "Reshape", "name": "g", "inputs": [[1, 0]], "attrs": {"shape": "(-1, 2)"}}]})json";
  CompileOptions compiling = quiet_options();
  import_model("shapes-symbol.json", import, compiling);
}

void read_picture(std::string_view bytes, const Path& folder) {
  read_image(write_part(folder / "image", bytes), 3);
}

const std::map<std::string_view, void (*)(std::string_view, const Path&)> kReaders{
    {"arrays", read_numpy}, {"engine", read_engine}, {"image", read_picture}, {"mxnet", read_mxnet},
    {"onnx", read_onnx},    {"params", read_params}, {"shapes", read_shapes}};

}  // namespace

std::vector<std::string_view> split_parts(std::string_view bytes) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; (end = bytes.find(kPartSeparator)) != std::string_view::npos;) {
    parts.push_back(bytes.substr(0, end));
    bytes.remove_prefix(end + kPartSeparator.size());
  }
  parts.push_back(bytes);
  return parts;
}

std::vector<std::string_view> reader_names() {
  return map(kReaders, [](const auto& entry) { return entry.first; });
}

bool feed(std::string_view reader, std::string_view bytes, const std::filesystem::path& folder) {
  try {
    kReaders.at(reader)(bytes, folder);
    return true;
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace tensorkiln::fuzz
