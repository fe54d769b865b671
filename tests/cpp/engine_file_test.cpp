#include <cmath>
#include <cstring>

#include "helpers.h"
#include "ops/conv.h"
#include "ops/movement.h"
#include "runtime/section_file.h"
#include "support/hash.h"

namespace tensorkiln::test {
namespace {

class EngineFile : public testing::Test {
 protected:
  EngineData round_trip(const EngineData& data) const {
    write_engine_file(path, data);
    return read_engine_file(path);
  }

  std::string small_file() const {
    Model model;
    const Value x = model.input({3});
    model.output(model.b.add(x, model.weight(tensor_of({1, 2, 3}))));
    write_engine_file(path, {model.graph, "cpu"});
    return read_file(path);
  }

  testing::AssertionResult refuses(std::string_view bytes, const std::string& cause) const {
    write_file(path, bytes);
    return throws<FormatError>({path.string(), cause}, [&] { read_engine_file(path); });
  }

  /// The small file with other text in its graph, and with checksums that match.
  std::string rewritten(const std::string& from, const std::string& to) const {
    const std::string bytes = small_file();
    Sections sections = read_sections(bytes);
    std::string graph(sections[1]);
    sections[1] = graph.replace(graph.find(from), from.size(), to);
    write_sections(path, sections);
    return read_file(path);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "net.kiln";
};

TEST_F(EngineFile, RefusesEveryChangedByte) {
  const std::string whole = small_file();
  ASSERT_NO_THROW(read_engine_file(path));
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string changed = whole;
    changed[i] = static_cast<char>(changed[i] ^ (1 << i % 8));
    ASSERT_TRUE(refuses(changed, i < 8 ? "not an engine file" : "damaged")) << "byte " << i;
  }
}

TEST_F(EngineFile, RefusesEveryOtherLength) {
  const std::string whole = small_file();
  EXPECT_TRUE(refuses("", "empty"));
  for (std::size_t size = 1; size < whole.size(); ++size) {
    ASSERT_TRUE(refuses(whole.substr(0, size), "truncated")) << size << " bytes";
  }
  EXPECT_TRUE(refuses(whole + '\0', "follow its end"));
}

TEST_F(EngineFile, NamesANewerFormat) {
  std::string bytes = small_file();
  bytes[8] = 2;
  const std::uint64_t sum = checksum(std::string_view(bytes).substr(0, 32));
  std::memcpy(&bytes[32], &sum, sizeof(sum));
  EXPECT_TRUE(refuses(bytes, "newer format 2"));
}

TEST_F(EngineFile, RefusesWrongContentUnderRightChecksums) {
  EXPECT_TRUE(refuses(rewritten("\"strides\":[1]", "\"strides\":[2]"), "does not fit"));
  EXPECT_TRUE(refuses(rewritten("\"strides\":[1]", "\"strides\":[-1]"), "does not fit"));
  EXPECT_TRUE(refuses(rewritten("\"strides\":[1]", "\"strides\":[]"), "does not fit"));
  EXPECT_TRUE(refuses(rewritten("\"section\":0", "\"section\":1"), "missing section"));
  EXPECT_TRUE(refuses(rewritten("\"elementwise\"", "\"future\""), "unknown operator 'future'"));
  EXPECT_TRUE(refuses(rewritten("\"inputs\":[0,1]", "\"inputs\":[0,5]"), "not defined"));
  EXPECT_TRUE(refuses(rewritten("\"origin\":-1", "\"origin\":3"), "no such origin"));
  EXPECT_TRUE(refuses(rewritten("\"x0\"", "\"x%\""), "escape"));
  EXPECT_TRUE(refuses(rewritten("\"outputs\"", "\"results\""), "malformed"));
  EXPECT_TRUE(refuses(rewritten("{", "["), "malformed"));
}

TEST_F(EngineFile, AMissingFileIsBadInput) {
  EXPECT_TRUE(throws<InputError>({path.string(), "No such file"}, [&] { read_engine_file(path); }));
}

TEST_F(EngineFile, KeepsAnyBytesInItsStrings) {
  std::string bytes;
  for (int code = 0; code < 256; ++code) bytes += static_cast<char>(code);
  Model model;
  model.graph.origins.push_back({bytes + "c", bytes + "m", bytes + "f", 27, bytes + "u", "%41"});
  model.b.provenance = {0, DType::bfloat16};
  const Value x = model.graph.add_input(bytes, {DType::float32, {model.symbol(bytes, 1, 9, 4)}});
  const Value y = model.b.add(x, model.b.constant(tensor_of({2}), bytes));
  model.graph.outputs.push_back({bytes + "y", y, 0});

  const EngineData data = round_trip(
      {model.graph, "cuda", {true, false}, {{bytes, bytes}}, bytes, {{"problem", bytes}}});
  EXPECT_EQ(to_text(data.graph), to_text(model.graph));
  EXPECT_EQ(data.graph.symbols.at(0).name, bytes);
  EXPECT_EQ(data.graph.symbols.at(0).opt, 4);
  EXPECT_EQ(data.graph.origins.at(0).call, bytes + "c");
  EXPECT_EQ(data.graph.origins.at(0).module, bytes + "m");
  EXPECT_EQ(data.graph.origins.at(0).place(), model.graph.origins[0].place());
  EXPECT_EQ(data.graph.producer(y)->provenance.origin, 0);
  EXPECT_EQ(data.graph.producer(y)->provenance.precision, DType::bfloat16);
  EXPECT_EQ(data.graph.outputs.at(0).overwrites, 0);
  EXPECT_EQ(data.target, "cuda");
  EXPECT_TRUE(data.numerics.tf32 && !data.numerics.strict_nan);
  EXPECT_EQ(data.metadata.at(bytes), bytes);
  EXPECT_EQ(data.call_structure, bytes);
  EXPECT_EQ(data.choices.at("problem"), bytes);
}

TEST_F(EngineFile, KeepsEveryBitOfANumber) {
  for (const double fill : std::vector<double>{-0.0, NAN, -INFINITY, 0.1, 5e-324}) {
    Model model;
    model.output(model.b.emit(ops::Pad{{1}, {1}, fill}, {model.input({2})}));
    const EngineData data = round_trip({model.graph, "cpu"});
    EXPECT_EQ(std::bit_cast<std::uint64_t>(data.graph.nodes().back().op.as<ops::Pad>()->fill),
              std::bit_cast<std::uint64_t>(fill));
  }
}

TEST_F(EngineFile, StoresWeightsAlignedInTheirOwnOrderAndOnlyOnce) {
  const Tensor matrix = Random(0).tensor({100, 100});
  const Tensors weights{matrix,
                        ops::Transpose{{1, 0}}.evaluate({matrix}),
                        ops::Slice{1, 3, 2, 50}.evaluate({matrix}),
                        tensor_of({1, 2, 3}, DType::int8).broadcast_to({100000, 3}),
                        Tensor::empty(DType::float16, {4, 0}),
                        Tensor::scalar(DType::boolean, 1.0)};
  Model model;
  for (const Tensor& weight : weights) model.output(model.weight(weight));
  const EngineData data = round_trip({model.graph, "cpu"});
  const Tensors read =
      map(data.graph.outputs, [&](const Port& y) { return *data.graph.data(y.value); });

  EXPECT_TRUE(agree(read, weights, 0));
  EXPECT_EQ(read[1].strides, (Ints{1, 100}));
  EXPECT_EQ(read[2].strides, (Ints{2, 1}));
  EXPECT_EQ(read[3].strides, (Ints{0, 1}));
  EXPECT_LT(std::filesystem::file_size(path), matrix.span_bytes() + 4000);
  for (const Tensor& tensor : read) {
    const std::ptrdiff_t offset = tensor.as<const char>() - data.file->bytes().data();
    EXPECT_TRUE(offset > 0 && offset <= std::ssize(data.file->bytes()) && offset % 64 == 0)
        << offset;
  }
}

TEST_F(EngineFile, RecipesRebuildFoldedWeightsFromNewParameters) {
  const auto make = [](int seed) {
    Random random(seed);
    Model model;
    Builder& b = model.b;
    const Value x = model.input({1, 3, 5, 5});
    const Value weights = model.weight(random.tensor({4, 3, 3, 3}));
    const Value mean = model.weight(random.tensor({4, 1, 1}));
    const Value variance = model.weight(random.tensor({4, 1, 1}, 0.5, 2));
    const Value scale = b.div(1.0, b.apply(ops::Fn::sqrt, {b.add(variance, 1e-5)}));
    const Value shift = b.mul(b.mul(mean, -1.0), scale);
    const Value y = b.emit(ops::Conv{square_window(2, 3, 1, 1)}, {x, weights});
    model.output(b.add(b.mul(y, scale), shift));
    return model.graph;
  };
  const Graph retrained = make(2);
  std::map<std::string, Tensor> parameters;
  for (const Node& node : retrained.nodes()) {
    if (const auto* source = node.op.as<Constant>())
      parameters[source->name] = *retrained.data(node.output());
  }

  build(make(1))->save(path);
  Graph graph = read_engine_file(path).graph;
  int folded = 0;
  for (const Node& node : graph.nodes()) {
    const auto* source = node.op.as<Constant>();
    if (source != nullptr && !source->name.empty()) {
      graph.set_data(node.output(), parameters.at(source->name));
    } else if (source == nullptr && graph.data(node.output()) != nullptr &&
               !graph.literal(node.output())) {
      graph.set_data(node.output(), std::nullopt);
      ++folded;
    }
  }
  EXPECT_GE(folded, 2);
  const Tensors inputs = Random(3).inputs(graph);
  EXPECT_TRUE(agree(evaluate(graph, inputs), evaluate(retrained, inputs), 1e-5));
}

TEST_F(EngineFile, ALoadedEngineOutlivesItsFile) {
  small_file();
  const auto model = load(path, {});
  model->save(path);
  std::filesystem::remove(path);
  EXPECT_EQ(values_of(run(model, {tensor_of({10, 20, 30})})[0]), (std::vector<double>{11, 22, 33}));
}

}  // namespace
}  // namespace tensorkiln::test
