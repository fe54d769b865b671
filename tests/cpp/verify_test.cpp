// Faults that only C++ can plant: in a pass, in a fusion and in a kernel.

#include "verify/verify.h"

#include <deque>

#include "compiler/stages.h"
#include "export/export.h"
#include "helpers.h"
#include "ops/matmul.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "targets/cpu/target.h"
#include "verify/check.h"

namespace tensorkiln::test {
namespace {

using ops::Fn;
using verification::Cause;

constexpr int kLayers = 20;
constexpr int kFaultyLayer = 13;

/// Each layer is three calls, on the lines 10 * layer + 1, 2 and 3. One layer has sin for tanh.
Graph deep_graph() {
  Model model;
  Random random(1);
  Value x = model.input({4, 16});
  const auto call = [&](const char* name, int line, const auto& emit) {
    model.b.provenance.origin = static_cast<int>(model.graph.origins.size());
    model.graph.origins.push_back({name, "", "net.py", line, "forward", ""});
    const Value result = emit();
    model.graph.labels.push_back({std::to_string(line), result, model.b.provenance.origin});
    return result;
  };
  for (int layer = 0; layer < kLayers; ++layer) {
    const Value weights = model.weight(random.tensor({16, 16}, -0.2, 0.2));
    const Fn fn = layer == kFaultyLayer ? Fn::sin : Fn::tanh;
    Value y = call("linear", 10 * layer + 1, [&] {
      return model.b.emit(ops::MatMul{}, {x, weights});
    });
    y = call("activation", 10 * layer + 2, [&] { return model.b.apply(fn, {y}); });
    x = call("add", 10 * layer + 3, [&] { return model.b.add(x, y); });
  }
  model.output(x);
  return model.graph;
}

Graph wrong_pass(const Graph& graph) {
  return rewrite(graph, [](Rewriter& builder, const Node& node) -> std::optional<Value> {
    if (!is_function(node.op, Fn::sin)) return std::nullopt;
    return builder.apply(Fn::tanh, {node.inputs[0]});
  });
}

/// The CPU, except that it computes tanh for sin in steps of at least that many calls.
class FaultyTarget final : public Target {
 public:
  explicit FaultyTarget(std::size_t least_calls) : least_calls_(least_calls) {}

  std::string_view name() const override { return "cpu"; }
  Device device(const Options&) const override { return {}; }
  std::string obstacle(const Options&) const override { return ""; }
  Abilities abilities() const override { return {}; }

  std::unique_ptr<Program> build(const BuildRequest& request) const override {
    Plan& plan = plans_.emplace_back(request.plan);
    for (Step& step : plan.steps) {
      for (Term& term : step.epilogue.terms) {
        if (term.fn == Fn::sin && step.origins.size() >= least_calls_) term.fn = Fn::tanh;
      }
    }
    return cpu::target().build(
        {plan, request.options, request.numerics, request.choices, request.log});
  }

 private:
  std::size_t least_calls_;
  mutable std::deque<Plan> plans_;
};

verification::SharedModel on_target(const Graph& graph, const Target& target) {
  const auto right = build(graph);
  return std::make_shared<const CompiledModel>(right->data(), right->routines(), target,
                                               right->options());
}

verification::Report self_check(const verification::SharedModel& engine, const Graph& source,
                                const std::filesystem::path& reproducer = {}) {
  return verification::verify_engine(engine, source, Random(2).inputs(source), {}, reproducer);
}

void expect_one_fault(const verification::Report& report, Cause cause, int call) {
  ASSERT_FALSE(report.ok());
  EXPECT_EQ(report.first_divergence->cause, cause);
  EXPECT_EQ(report.first_divergence->origin.line, 10 * kFaultyLayer + call);
  EXPECT_EQ(report.first_divergence->group.size(), 3);
  ASSERT_EQ(report.values.size(), kLayers);
  for (int layer = 0; layer < kLayers; ++layer) {
    EXPECT_EQ(report.values[layer].is_at_fault, layer == kFaultyLayer);
    EXPECT_EQ(report.values[layer].inherited > 1e-3, layer > kFaultyLayer);
  }
}

TEST(Verify, IsQuietOnARightEngine) {
  const Graph source = deep_graph();
  EXPECT_TRUE(self_check(build(source), source).ok());
  EXPECT_TRUE(self_check(build(source, {{.half_precision = true}, DType::float16}), source).ok());
}

TEST(Verify, BlamesAWrongPassAndWritesItsResult) {
  const Graph source = deep_graph();
  const TemporaryFolder folder;
  expect_one_fault(self_check(build(wrong_pass(source)), source, folder.path()), Cause::pass, 3);
  const std::string piece = read_file(folder.path() / "piece.txt");
  EXPECT_NE(piece.find("tanh"), piece.npos);
  EXPECT_EQ(piece.find("matmul"), piece.rfind("matmul"));
}

TEST(Verify, BlamesTheFusionIfOnlyTheFusedFormIsWrong) {
  const Graph source = deep_graph();
  const FaultyTarget target(2);
  expect_one_fault(self_check(on_target(source, target), source), Cause::fusion, 3);
}

TEST(Verify, NamesTheOperatorOfAWrongKernel) {
  const Graph source = deep_graph();
  const FaultyTarget target(1);
  expect_one_fault(self_check(on_target(source, target), source), Cause::kernel, 2);
}

TEST(Check, WarnsOfAWrongPass) {
  const Graph source = deep_graph();
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "net.onnx";
  onnx_export::save(onnx_export::to_onnx(build(source)->graph(), {}), path);
  const auto warnings_for = [&](const Graph& graph) {
    std::string warnings;
    Options options;
    options.log_level = LogLevel::warning;
    options.log = [&](LogLevel, std::string_view text) { warnings += text; };
    const auto engine = build(graph);
    engine->built();
    verification::check_engine(engine, path, {}, {}, {}, Log(options));
    return warnings;
  };
  EXPECT_EQ(warnings_for(source), "");
  EXPECT_NE(warnings_for(wrong_pass(source)).find("(a self-check) disagree"), std::string::npos);
}

}  // namespace
}  // namespace tensorkiln::test
