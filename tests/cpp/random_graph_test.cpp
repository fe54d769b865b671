// Passes, planning, the CPU target and the engine file together, against the plain evaluation.

#include "random_graph.h"

#include <set>

#include "passes/passes.h"
#include "plan/memory.h"

namespace tensorkiln::test {
namespace {

constexpr Abilities kLikeCuda{.half_precision = true, .conv_prologue = true};

/// TENSORKILN_TEST_GRAPHS asks for a longer search.
int graph_count() {
  const std::string asked = environment_variable("TENSORKILN_TEST_GRAPHS");
  return asked.empty() ? seeds_of(120) : std::stoi(asked);
}

template <class Check>
void for_random_graphs(int first_seed, Check check, int count = graph_count()) {
  for (int seed = first_seed; seed < first_seed + count; ++seed) {
    Random random(seed);
    const Graph graph = random_graph(random, seed % 2 == 1);
    SCOPED_TRACE(fmt::format("seed {}", seed));
    ASSERT_NO_THROW(check(random, graph));
    ASSERT_FALSE(testing::Test::HasFailure()) << to_text(graph);
  }
}

void expect_same_results(Random& random, const Graph& graph,
                         const std::shared_ptr<const CompiledModel>& model, double tolerance) {
  const Engine engine(model);
  Context context = engine.context();
  for (int trial = 0; trial < (graph.symbols.empty() ? 1 : 3); ++trial) {
    const Bindings bindings = random_bindings(random, graph);
    const Tensors inputs = random.inputs(graph, bindings);
    const Tensors expected = evaluate(graph, inputs, bindings);
    ASSERT_TRUE(agree(run(engine, context, inputs), expected, tolerance, 1))
        << fmt::format("at {}, by {}\n", bindings, model->built().kernels())
        << to_text(model->plans()[0]);
  }
}

void expect_agreement(Random& random, const Graph& graph, const BuildSetup& setup,
                      double tolerance) {
  expect_same_results(random, graph, build(graph, setup), tolerance);
}

TEST(RandomGraphs, AgreeInFloat32) {
  for_random_graphs(0, [](Random& r, const Graph& g) { expect_agreement(r, g, {}, 1e-5); });
}

TEST(RandomGraphs, ReachThePassesThatRaiseComposites) {
  std::set<std::string> found;
  for_random_graphs(0, [&](Random& /*random*/, const Graph& graph) {
    const Graph optimized = optimize(graph, std::nullopt, Log());
    for (const Node& node : optimized.nodes()) found.emplace(node.op.name());
  });
  EXPECT_TRUE(found.contains("normalize") && found.contains("attention"));
}

TEST(RandomGraphs, AgreeWithoutOneDnn) {
  for_random_graphs(
      100000, [](Random& r, const Graph& g) { expect_agreement(r, g, {.onednn = false}, 1e-5); });
}

TEST(RandomGraphs, AgreeWhenPlannedForCudaInFloat32) {
  for_random_graphs(200000, [](Random& r, const Graph& g) {
    expect_agreement(r, g, {.abilities = kLikeCuda, .strict_nan = true}, 1e-5);
  });
}

TEST(RandomGraphs, AgreeWhenPlannedForCudaInFloat16) {
  int prologues = 0;
  for_random_graphs(300000, [&](Random& r, const Graph& g) {
    const BuildSetup setup{.abilities = kLikeCuda, .precision = DType::float16};
    expect_agreement(r, g, setup, 5e-3);
    const auto has_prologue = [](const Step& step) { return !step.prologue.empty(); };
    prologues += any_of(build(g, setup)->plans()[0].steps, has_prologue) ? 1 : 0;
  });
  EXPECT_GT(prologues, 0) << "the graphs no longer reach this kind of fusion";
}

/// Compiled as users' graphs are. The seeds come in blocks, so that processes can share them out.
class RandomGraphsForCuda : public testing::TestWithParam<std::tuple<Precision, int>> {
 public:
  static constexpr int kBlocks = 5;

 protected:
  static void check(bool on_device) {
    const int block = std::get<int>(GetParam());
    CompileOptions options;
    options.target = "cuda";
    options.precision = std::get<Precision>(GetParam());
    options.plan_only = !on_device;
    options.threads = 2;
    options.tune = block == 0 ? Tune::automatic : Tune::none;
    const TemporaryFolder cache;
    options.cache_dir = cache.path();
    const double tolerance = options.precision == Precision::fp32   ? 1e-5
                             : options.precision == Precision::fp16 ? 5e-3
                                                                    : 4e-2;
    const auto compare = [&](Random& random, const Graph& graph) {
      const auto model = compile(graph, options);
      expect_same_results(random, graph, on_device ? model : run_plan_on_cpu(*model), tolerance);
    };
    for_random_graphs(700000 + block * 20000, compare, graph_count() / kBlocks);
  }
};

TEST_P(RandomGraphsForCuda, AgreeWhenThePlanRunsOnTheCpu) { check(false); }

TEST_P(RandomGraphsForCuda, AgreeOnTheGpu) {
  if (const std::string obstacle = target_obstacle("cuda"); !obstacle.empty()) {
    GTEST_SKIP() << "needs a GPU: " << obstacle;
  }
  check(true);
}

INSTANTIATE_TEST_SUITE_P(Each, RandomGraphsForCuda,
                         testing::Combine(testing::Values(Precision::fp32, Precision::fp16,
                                                          Precision::bf16),
                                          testing::Range(0, RandomGraphsForCuda::kBlocks)),
                         [](const auto& test) {
                           return fmt::format("{}_{}", std::get<Precision>(test.param),
                                              std::get<int>(test.param));
                         });

TEST(RandomGraphs, GiveTheSameBitsAfterSavingAndLoading) {
  const TemporaryFolder folder;
  for_random_graphs(400000, [&](Random& random, const Graph& graph) {
    CompileOptions options;
    options.target = "cpu";
    options.threads = 2;
    options.precision =
        random.among<Precision>({Precision::fp32, Precision::fp16, Precision::bf16});
    const auto model = compile(graph, options);
    model->save(folder.path() / "first.kiln");
    const auto loaded = load(folder.path() / "first.kiln", model->options());
    const Tensors inputs = random.inputs(graph, random_bindings(random, graph));
    EXPECT_TRUE(agree(run(loaded, inputs), run(model, inputs), 0));
    EXPECT_EQ(to_text(loaded->data().graph), to_text(model->data().graph));
    loaded->save(folder.path() / "second.kiln");
    EXPECT_TRUE(read_file(folder.path() / "first.kiln") ==
                read_file(folder.path() / "second.kiln"));
  });
}

/// By step, the scratch buffers that have been written and will still be touched.
std::vector<Ints> live_buffers(const Plan& plan) {
  std::map<int, Ints> touches;
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    touches[plan.steps[i].output.buffer].push_back(i);
    for (const Operand& operand : plan.steps[i].reads()) touches[operand.buffer].push_back(i);
  }
  std::vector<Ints> live(plan.steps.size());
  for (const auto& [buffer, steps] : touches) {
    if (plan.buffers[buffer].kind != Buffer::Kind::scratch) continue;
    for (auto i = steps.front(); i <= steps.back(); ++i) live[i].push_back(buffer);
  }
  return live;
}

TEST(RandomGraphs, NeverPlaceLiveBuffersTogether) {
  for_random_graphs(500000, [](Random& random, const Graph& graph) {
    const auto model = build(graph, {.abilities = kLikeCuda, .precision = DType::float16});
    const Plan& plan = model->plans()[0];
    const Bindings bindings = random_bindings(random, graph);
    const Placement placement = place_buffers(plan, bindings);
    EXPECT_GE(placement.bytes, placement.peak_alive);
    for (Ints live : live_buffers(plan)) {
      const Ints& offsets = placement.offsets;
      std::sort(live.begin(), live.end(), [&](auto a, auto b) { return offsets[a] < offsets[b]; });
      std::int64_t end = 0;
      for (const std::int64_t buffer : live) {
        EXPECT_GE(offsets[buffer], end);
        EXPECT_EQ(offsets[buffer] % kBufferAlignment, 0);
        end = offsets[buffer] + plan.buffers[buffer].bytes.at(bindings);
      }
      EXPECT_LE(end, placement.bytes);
    }
  });
}

TEST(RandomGraphs, KeepEveryOperandInsideItsBuffer) {
  for_random_graphs(600000, [](Random& random, const Graph& graph) {
    const auto model = build(graph, {.abilities = kLikeCuda, .precision = DType::float16});
    const Bindings bindings = random_bindings(random, graph);
    for (const Step& step : model->plans()[0].steps) {
      std::vector<Operand> operands = step.reads();
      operands.push_back(step.output);
      for (const Operand& operand : operands) {
        const Tensor shape{operand.dtype, sizes_at(operand.shape, bindings),
                           sizes_at(operand.strides, bindings), nullptr, nullptr};
        const std::int64_t start = operand.offset.at(bindings) * bytes_of(operand.dtype);
        EXPECT_GE(start, 0);
        EXPECT_LE(start + shape.span_bytes(),
                  model->plans()[0].buffers[operand.buffer].bytes.at(bindings));
      }
    }
  });
}

}  // namespace
}  // namespace tensorkiln::test
