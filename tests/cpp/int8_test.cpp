#include <hwy/targets.h>

#include <algorithm>

#include "compiler/precision/pin_search.h"
#include "compiler/report.h"
#include "export/export.h"
#include "helpers.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "targets/cpu/target.h"

namespace tensorkiln::test {
namespace {

/// A product of integers on grids that are powers of two, so that all results are exact.
void add_layer(Model& m, const Op& op, const Shape& shape, const Ints& filters, bool rectifies) {
  Builder& b = m.b;
  const auto real = [&](Value q, double scale) {
    return b.emit(ops::Dequantize{}, {q, b.scalar(scale, DType::float32)});
  };
  const auto whole = [&](Value x, double scale) {
    return b.emit(ops::Quantize{}, {x, b.scalar(scale, DType::float32)});
  };
  Value x = m.input(shape);
  if (rectifies) x = b.max(x, 0.0);
  const Value weights = m.weight(Random(1).tensor(filters, -128, 127, DType::int8));
  const Value sums = b.emit(op, {real(whole(x, 0x1p-7), 0x1p-7), real(weights, 0x1p-7)});
  m.output(whole(sums, 0x1p-4));
}

TEST(Int8, KernelsGiveTheReferenceEvaluationWithAndWithoutOneDnn) {
  Model m;
  for (const bool rectifies : {false, true}) {
    add_layer(m, ops::Conv{square_window(2, 3, 2, 1)}, {2, 21, 9, 12}, {40, 21, 3, 3}, rectifies);
    add_layer(m, ops::Conv{square_window(2, 3, 1, 1), 19}, {1, 19, 5, 5}, {19, 1, 3, 3}, rectifies);
    add_layer(m, ops::MatMul{}, {50, 67}, {67, 300}, rectifies);
  }
  const Tensors inputs = Random(2).inputs(m.graph);
  const Tensors expected = evaluate(m.graph, inputs);
  CompileOptions options;
  options.target = "cpu";
  options.threads = 3;
  options.log_level = LogLevel::error;
  const auto model = compile(m.graph, options);
  const auto is_integer_product = [](const Step* step) {
    return step->op && step->precision == DType::int8;
  };
  EXPECT_EQ(std::ranges::count_if(all_steps(*model), is_integer_product), 6);
  EXPECT_TRUE(agree(run(model, inputs), expected, 0));
  for (const std::int64_t set : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(set);
    const auto own = std::make_shared<const CompiledModel>(model->data(), model->routines(),
                                                           cpu::target_without_onednn(), options);
    EXPECT_TRUE(agree(run(own, inputs), expected, 0)) << hwy::TargetName(set);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Int8, ThePublicOptionsCalibrateAFile) {
  Random random(3);
  Model m;
  m.output(m.b.emit(ops::MatMul{}, {m.input({4, 32}), m.weight(random.tensor({32, 16}))}));
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "net.onnx";
  onnx_export::save(onnx_export::to_onnx(m.graph, {}), path);

  BuildOptions options;
  options.target = "cpu";
  options.precision = Precision::int8;
  options.calibration_method = CalibrationMethod::minmax;
  options.calibration = [left = 3, batch = Tensor(), &random]() mutable -> std::optional<Sample> {
    if (left-- == 0) return std::nullopt;
    batch = random.tensor({7, 32});
    return Sample{{"0", batch.view()}};
  };
  const Engine engine = compile(path, options);
  Context context = engine.context();
  const Tensors inputs = random.inputs(m.graph);
  const Tensors results = run(engine, context, inputs);
  EXPECT_TRUE(agree(results, evaluate(m.graph, inputs), 0.02));
  EXPECT_FALSE(agree(results, evaluate(m.graph, inputs), 1e-4));
}

TEST(PinSearch, FindsWhatIsNeededInFewTrials) {
  const Ints needed{3, 400, 401, 999};
  int trials = 0;
  const Ints found = find_sufficient_few(1000, [&](const Ints& some) {
    ++trials;
    return all_of(needed, [&](std::int64_t each) { return contains(some, each); });
  });
  EXPECT_EQ(found, needed);
  EXPECT_LE(trials, 2 * 4 * 8);
}

}  // namespace
}  // namespace tensorkiln::test
