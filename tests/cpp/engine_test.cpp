// The public C++ interface.

#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "helpers.h"
#include "ops/conv.h"
#include "ops/movement.h"

// Declared here so that the tests need no OpenMP flags.
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int);

namespace tensorkiln::test {
namespace {

/// y0 = x0 - x1, for up to 4 rows of 3.
Graph difference() {
  Model model;
  const Dim rows = model.symbol("n", 1, 4, 2);
  const Value a = model.input({rows, 3});
  model.output(model.b.sub(a, model.input({rows, 3})));
  return model.graph;
}

/// Large enough to use every thread.
Graph convolution() {
  Model model;
  const Value x = model.input({1, 16, model.symbol("h", 8, 40, 32), 64});
  const Value weights = model.weight(Random(0).tensor({16, 16, 3, 3}));
  model.output(model.b.max(model.b.emit(ops::Conv{square_window(2, 3, 1, 1)}, {x, weights}), 0.0));
  return model.graph;
}

TEST(Context, SaysWhatWasExpectedAndWhatCame) {
  const Engine engine(build(difference()));
  Context context = engine.context();
  std::vector<float> memory(64);
  const auto view = [&](const Ints& shape) {
    return TensorView{memory.data(), DType::float32, shape};
  };
  const auto refuses = [&](const std::vector<std::string>& parts, const char* name,
                           TensorView tensor) {
    return throws<InputError>(parts, [&] {
      context.bind(name, tensor);
      context.run();
    });
  };

  EXPECT_TRUE(refuses({"'z'", "x0, x1, y0"}, "z", view({2, 3})));
  EXPECT_TRUE(refuses({"'x0'", "float32", "int32"}, "x0", {memory.data(), DType::int32, {2, 3}}));
  EXPECT_TRUE(refuses({"'x0'", "[1..4, 3]", "[6]"}, "x0", view({6})));
  EXPECT_TRUE(refuses({"'x0'", "[1..4, 3]", "[5, 3]"}, "x0", view({5, 3})));
  EXPECT_TRUE(refuses({"'x0'", "null"}, "x0", {nullptr, DType::float32, {2, 3}}));
  EXPECT_TRUE(refuses({"'x0'", "cpu", "cuda:0"}, "x0",
                      {memory.data(), DType::float32, {2, 3}, {}, {Device::Kind::cuda, 0}}));
  EXPECT_TRUE(refuses({"'x1'", "not bound"}, "x0", view({2, 3})));
  EXPECT_TRUE(refuses({"'x1'", "[2, 3]", "[3, 3]"}, "x1", view({3, 3})));
  EXPECT_TRUE(refuses({"'y0'", "not bound"}, "x1", view({2, 3})));
  EXPECT_TRUE(refuses({"'y0'", "[2, 3]", "[1, 3]"}, "y0", view({1, 3})));
  EXPECT_TRUE(
      refuses({"'y0'", "share memory"}, "y0", {memory.data(), DType::float32, {2, 3}, {0, 1}}));

  const Tensors inputs = Random(0).inputs(difference(), {4});
  EXPECT_TRUE(agree(run(engine, context, inputs), evaluate(difference(), inputs, {4}), 0));
}

TEST(Context, TakesStridedTensorsAndAnOutputOverAnInput) {
  Random random(1);
  const Tensor stored = random.tensor({3, 3});
  const Tensors inputs{ops::Transpose{{1, 0}}.evaluate({stored}),
                       random.tensor({3}).broadcast_to({3, 3})};
  const Tensors expected = evaluate(difference(), inputs, {3});
  Context context = Engine(build(difference())).context();
  context.bind("x0", inputs[0].view());
  context.bind("x1", inputs[1].view());
  context.bind("y0", stored.view());
  context.run();
  EXPECT_TRUE(agree({stored}, expected, 0));
}

TEST(Context, RunsMoreShapesThanItKeeps) {
  const Graph graph = convolution();
  const Engine engine(build(graph));
  Context context = engine.context();
  Random random(2);
  for (std::int64_t i = 0; i < 24; ++i) {
    const Bindings height{8 + i % 20};
    const Tensors inputs = random.inputs(graph, height);
    ASSERT_TRUE(agree(run(engine, context, inputs), evaluate(graph, inputs, height), 1e-5));
  }
}

TEST(Engine, IsSharedBetweenThreads) {
  const Graph graph = convolution();
  const Engine engine(build(graph));
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      const Bindings height{30 + i % 2};
      const Tensors inputs = Random(i).inputs(graph, height);
      const Tensors expected = evaluate(graph, inputs, height);
      Context context = engine.context();
      for (int k = 0; k < 5; ++k) EXPECT_TRUE(agree(run(engine, context, inputs), expected, 1e-5));
    });
  }
}

TEST(Engine, LeavesTheCallersOpenMpSettingAlone) {
  const int before = omp_get_max_threads();
  omp_set_num_threads(5);
  run(build(convolution(), {.threads = 2}), Random(0).inputs(convolution(), {32}));
  EXPECT_EQ(omp_get_max_threads(), 5);
  omp_set_num_threads(before);
}

TEST(Engine, RunsInAForkedProcess) {
  const Engine engine(build(convolution(), {.threads = 2}));
  Context context = engine.context();
  const Tensors inputs = Random(0).inputs(convolution(), {32});
  const Tensors expected = run(engine, context, inputs);
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(120);  // The fault to be found is a hang.
    ::_exit(agree(run(engine, context, inputs), expected, 1e-5) ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(Engine, KeepsItsSignatureAndMetadataThroughAFile) {
  const TemporaryFolder folder;
  CompileOptions options;
  options.target = "cpu";
  options.metadata = {{"author", "me"}};
  Engine(compile(difference(), options)).save(folder.path() / "net.kiln");
  const Engine engine = Engine::load(folder.path() / "net.kiln");
  EXPECT_EQ(engine.metadata(), options.metadata);
  ASSERT_EQ(engine.inputs().size(), 2);
  const AxisRange rows = engine.outputs().at(0).shape.at(0);
  EXPECT_EQ((Ints{rows.min, rows.opt, rows.max}), (Ints{1, 2, 4}));
  EXPECT_TRUE(throws<Error>({"missing", "No such file"},
                            [&] { engine.save(folder.path() / "missing" / "net.kiln"); }));
}

TEST(Log, GivesTheCallbackOnlyTheLevelsAskedFor) {
  const auto records_at = [](LogLevel level) {
    std::map<LogLevel, std::string> records;
    CompileOptions options;
    options.target = "cpu";
    options.log_level = level;
    options.log = [&](LogLevel at, std::string_view text) { records[at] += text; };
    Model model;
    model.graph.origins.push_back({"torch.neg", "", "model.py", 27, "forward", "return -x"});
    model.b.provenance.origin = 0;
    model.output(model.b.apply(ops::Fn::neg, {model.input({3})}));
    compile(model.graph, options);
    return records;
  };
  EXPECT_TRUE(records_at(LogLevel::warning).empty());
  const auto verbose = records_at(LogLevel::verbose);
  EXPECT_NE(verbose.at(LogLevel::verbose).find("torch.neg (model.py:27)"), std::string::npos);
  EXPECT_FALSE(verbose.contains(LogLevel::debug));
  EXPECT_TRUE(records_at(LogLevel::debug).contains(LogLevel::debug));
}

}  // namespace
}  // namespace tensorkiln::test
