// The CPU's kernels one by one, at awkward sizes and values.

#include <cmath>

#include "cpu_helpers.h"
#include "ops/lines.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/scatter.h"

namespace tensorkiln::test {
namespace {

using ops::Fn;
using ops::Pooling;
using ops::Reduction;

INSTANTIATE_TEST_SUITE_P(, CpuLoops, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& set) { return hwy::TargetName(set.param); });

Tensor awkward_numbers() {
  std::vector<double> values{NAN, INFINITY, 0,   1e-42,   1e-30, 1e-7,
                             0.5, 1.5,      2.5, 8388609, 1e30,  3e38};
  for (double x = 1e-3; x < 120; x *= 1.03) values.push_back(x);
  for (const double value : std::vector(values)) values.push_back(-value);
  return tensor_of(values);
}

/// Each element within 1e-6 of its own size. Results too small to be normal floats may vanish.
void expect_each_close(const Graph& graph, const Tensors& inputs) {
  const auto model = build(graph);
  ASSERT_EQ(model->built().kernels(), std::vector<std::string>{"formula"});
  const std::vector<double> got = values_of(run(model, inputs)[0]);
  const std::vector<double> wanted = values_of(evaluate(graph, inputs)[0]);
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    ASSERT_TRUE(std::isfinite(wanted[i])) << "element " << i << " is " << got[i];
    ASSERT_NEAR(got[i], wanted[i], 1e-6 * std::abs(wanted[i]) + 0x1p-126) << "element " << i;
  }
}

TEST_P(CpuLoops, EveryUnaryFunctionIsAccurate) {
  const Tensor x = awkward_numbers();
  for (auto fn = Fn::neg; fn != Fn::bit_not; fn = static_cast<Fn>(static_cast<int>(fn) + 1)) {
    SCOPED_TRACE(enum_name(fn));
    Model model;
    model.output(model.b.apply(fn, {model.input(to_shape(x.sizes))}));
    expect_each_close(model.graph, {x});
  }
}

TEST_P(CpuLoops, EveryBinaryFunctionKeepsNanAndInfinity) {
  const Tensor y = tensor_of({NAN, INFINITY, -INFINITY, 0, 1, -1, 2, 0.5, -7.25, 1e30, 3});
  const Tensor x = ops::Reshape{{y.elements(), 1}}.evaluate({y});
  for (const Fn fn : {Fn::add, Fn::sub, Fn::mul, Fn::div, Fn::rem, Fn::pow, Fn::atan2, Fn::min,
                      Fn::max, Fn::equal, Fn::less, Fn::less_equal}) {
    SCOPED_TRACE(enum_name(fn));
    Model model;
    model.output(
        model.b.apply(fn, {model.input(to_shape(x.sizes)), model.input(to_shape(y.sizes))}));
    expect_each_close(model.graph, {x, y});
  }
}

TEST_P(CpuLoops, CombineTruthValues) {
  for (const Fn fn : {Fn::bit_and, Fn::bit_or, Fn::bit_xor}) {
    Model model;
    Builder& b = model.b;
    const Value x = model.input({101});
    const Value truth = b.apply(fn, {b.less(x, 0.5), b.cast(b.max(x, -0.0), DType::boolean)});
    model.output(b.select(b.apply(Fn::bit_not, {truth}), x, 7.0));
    model.output(truth);
    EXPECT_TRUE(kernels_agree(model.graph, Random(1).inputs(model.graph), 0));
  }
}

TEST(CpuFormula, ReadsIntegerImagesAndLeavesWideIntegersExact) {
  Model image;
  const Value pixels = image.b.transpose(image.input({2, 37, 41, 3}, DType::uint8), {0, 3, 1, 2});
  image.output(image.b.div(image.b.cast(pixels, DType::float32), 255.0));
  EXPECT_TRUE(kernels_agree(image.graph, Random(2).inputs(image.graph), 1e-7));

  Model wide;
  wide.output(wide.b.add(wide.input({}, DType::int64), 1.0));
  const std::int64_t large = (std::int64_t{1} << 60) + 1;
  const Tensors result = run(build(wide.graph), {Tensor::scalar(DType::int64, large)});
  EXPECT_EQ(*result[0].as<std::int64_t>(), large + 1);
}

TEST(CpuFormula, MixesIntegersAndFloatsOfEveryWidth) {
  for (const DType narrow : {DType::int8, DType::uint16, DType::int32, DType::int64}) {
    Model model;
    Builder& b = model.b;
    const Value n = b.swap_axes(model.input({41, 37}, narrow), 0, 1);
    const Value x = model.input({37, 41});
    const Value wrapped = b.apply(Fn::shift_left, {b.mul(n, 101.0), 3.0});
    const Value chosen = b.select(b.less(x, 0.0), wrapped, b.cast(b.mul(x, 9.0), narrow));
    const Value exact = b.div(b.cast(chosen, DType::float64), b.cast(x, DType::float64));
    model.output(chosen);
    model.output(b.less(exact, 1.5));
    model.output(b.add(b.cast(exact, DType::float32), x));
    EXPECT_TRUE(kernels_agree(model.graph, Random(3).inputs(model.graph), 0));
  }
}

TEST(CpuLines, ScanAndSortAlongAnyAxis) {
  Model model;
  Builder& b = model.b;
  // Rounding makes ties and both zeros, and the root NaN.
  const Value x = b.apply(Fn::round, {b.mul(model.input({3, 300, 7}), 4.0)});
  const Value keys = b.select(b.less(x, -5.0), b.apply(Fn::sqrt, {x}), x);
  for (const std::int64_t axis : {0, 1, 2}) {
    model.output(b.emit(ops::Scan{Reduction::sum, axis}, {x}));
    model.output(b.emit(ops::Scan{Reduction::product, axis}, {b.cast(x, DType::int64)}));
    model.output(b.emit(ops::Sort{axis, false}, {keys}));
    model.output(b.add(b.emit(ops::Sort{axis, true}, {keys}), 1.0));
  }
  model.output(b.emit(ops::Iota{5, 600}, {model.input({}, DType::int64)}));
  EXPECT_TRUE(kernels_agree(model.graph, Random(4).inputs(model.graph), 0));
}

TEST(CpuScatter, AppliesUpdatesInOrder) {
  using ops::Update;
  for (const Update update :
       {Update::replace, Update::add, Update::mul, Update::min, Update::max}) {
    Model model;
    Builder& b = model.b;
    const Value x = model.input({5, 9});
    const auto places = [&](const Shape& shape) {
      return b.apply(Fn::rem, {model.input(shape, DType::int64), 5.0});
    };
    for (const Value indices : {places({12, 1}), places({12, 9})}) {
      const ops::Scatter scatter{{{0}, true}, update};
      model.output(b.mul(b.emit(scatter, {x, indices, model.input({12, 9})}), x));
    }
    EXPECT_TRUE(kernels_agree(model.graph, Random(5).inputs(model.graph), 1e-6));
  }
}

TEST(CpuFormula, WalksAnyLayoutOnSeveralThreads) {
  for (int seed = 0; seed < seeds_of(40); ++seed) {
    Random random(seed);
    Model model;
    Shape shape{2, 17, 33, random.among<std::int64_t>({1, 3, 64, 129})};
    shape = pick(shape, random.permutation(4));
    const Value x = model.b.transpose(model.input(shape), random.permutation(4));
    shape = map(model.b.shape(x), [&](const Dim& dim) { return random.one_in(2) ? dim : Dim(1); });
    model.output(model.b.sub(x, model.input(shape)));
    ASSERT_TRUE(kernels_agree(model.graph, random.inputs(model.graph), 0, {.threads = 3}));
  }
}

TEST_P(CpuLoops, ReduceAnyAxesOfAnyLayout) {
  for (int seed = 0; seed < seeds_of(200); ++seed) {
    Random random(seed);
    Model model;
    const Shape shape =
        pick<Dim>({2, 3, random.between(1, 9), random.between(1, 150), 5}, random.permutation(5));
    Value x = model.b.transpose(model.input(shape), random.permutation(5));
    if (random.one_in(3)) x = model.b.slice(x, 1, 0, ceil_div(model.b.size(x, 1), Dim(2)), 2);
    Ints axes = random.permutation(5);
    axes.resize(random.between(1, 5));
    model.output(model.b.reduce(static_cast<Reduction>(seed % 5), x, axes));
    const Tensor values = random.tensor(static_sizes(shape), 0.99, 1.01);
    if (random.one_in(3)) values.as<float>()[random.between(0, values.elements() - 1)] = NAN;
    ASSERT_TRUE(kernels_agree(model.graph, {values}, 1e-5)) << "seed " << seed;
  }
}

TEST_P(CpuLoops, LongSumsStayAccurate) {
  // Added one by one in float32, a million tenths come out 1% too large.
  const Tensor tenths = Tensor::scalar(DType::float32, 0.1).broadcast_to({1, 2, 1 << 20});
  for (const Ints& axes : {Ints{0, 1, 2}, Ints{0, 2, 1}}) {
    Model model;
    const Tensor stored = ops::Transpose{axes}.evaluate({tenths});
    const Value x = model.b.transpose(model.input(to_shape(stored.sizes)), axes);
    model.output(model.b.reduce(Reduction::sum, x, {2}));
    model.output(model.b.emit(ops::Pool{Pooling::mean, {}, false, {2}}, {x}));
    EXPECT_TRUE(kernels_agree(model.graph, {stored}, 1e-6));
  }
}

TEST_P(CpuLoops, PoolAnyWindow) {
  for (int seed = 0; seed < seeds_of(100); ++seed) {
    Random random(seed);
    Model model;
    Shape shape{random.between(1, 2), random.among<std::int64_t>({1, 3, 16, 21, 261})};
    ops::Pool pool{static_cast<Pooling>(seed % 4), random_window(random, shape), random.one_in(2)};
    if (random.one_in(4)) pool.adaptive = Shape(pool.window.rank(), random.between(1, 7));
    model.output(model.b.emit(pool, {model.input(shape)}));
    const Tensors inputs = random.inputs(model.graph);
    inputs[0].as<float>()[random.between(0, inputs[0].elements() - 1)] = NAN;
    ASSERT_TRUE(kernels_agree(model.graph, inputs, 1e-6)) << "seed " << seed;
  }
}

TEST(CpuPad, FillsEveryBorder) {
  for (int seed = 0; seed < seeds_of(50); ++seed) {
    Random random(seed);
    Model model;
    const auto amounts = [&] {
      return map(row_major(3), [&](auto) { return Dim(random.between(0, 2)); });
    };
    const Value x = model.b.transpose(model.input({2, 5, 33}), random.permutation(3));
    const Value y =
        model.b.emit(ops::Pad{amounts(), amounts(), seed % 2 == 0 ? -INFINITY : 0.1}, {x});
    model.output(random.one_in(2) ? model.b.mul(y, 2.0) : y);
    ASSERT_TRUE(kernels_agree(model.graph, random.inputs(model.graph), 0)) << "seed " << seed;
  }
}

TEST(CpuKernels, TakeSizesOfZero) {
  Random random(4);
  Model model;
  const Value x = model.input({model.symbol("n", 0, 4, 2), 5});
  model.output(model.b.emit(ops::MatMul{}, {x, model.weight(random.tensor({5, 3}))}));
  model.output(model.b.add(model.b.emit(ops::MatMul{}, {model.b.swap_axes(x, 0, 1), x}), 1.0));
  model.output(model.b.reduce(Reduction::sum, x, {0}));
  const Tensors inputs = random.inputs(model.graph, {0});
  EXPECT_TRUE(agree(run(build(model.graph), inputs), evaluate(model.graph, inputs, {0}), 0));
}

}  // namespace
}  // namespace tensorkiln::test
