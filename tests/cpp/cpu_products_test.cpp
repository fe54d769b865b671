// The CPU's convolutions, matmuls, norms and attention: each method, with each instruction set.

#include <cmath>
#include <numbers>

#include "cpu_helpers.h"
#include "frontends/common/decompositions.h"
#include "ops/composite.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "targets/cpu/loops/product_loops.h"
#include "targets/cpu/loops/row_loops.h"

namespace tensorkiln::test {
namespace {

using frontends::gelu, frontends::gelu_tanh, frontends::hard_sigmoid;

/// While it lives, the method is chosen wherever it applies.
class Preferring {
 public:
  explicit Preferring(const char* method) { ::setenv("TENSORKILN_KERNELS", method, 1); }
  Preferring(const Preferring&) = delete;
  Preferring& operator=(const Preferring&) = delete;
  ~Preferring() { ::unsetenv("TENSORKILN_KERNELS"); }
};

Value activate(int which, Builder& b, Value y) {
  switch (which) {
    case 0: return b.apply(ops::Fn::sigmoid, {y});
    case 1: return b.mul(y, b.apply(ops::Fn::sigmoid, {y}));
    case 2: return gelu(b, y);
    case 3: return gelu_tanh(b, y);
    case 4: return b.mul(y, hard_sigmoid(b, y));
    case 5: return b.select(b.less(y, 0.0), b.mul(y, 0.1), y);
    default: return b.apply(ops::Fn::tanh, {y});  // No kernel has this one built in.
  }
}

/// An image that arrives, and so lies, with its channels last.
Value image_input(Model& model, const Shape& shape) {
  const AxisOrder order = channels_last(static_cast<int>(shape.size()));
  return model.b.transpose(model.input(pick(shape, order)), inverse_permutation(order));
}

void image_output(Model& model, Value y) {
  model.output(model.b.transpose(y, channels_last(model.b.rank(y))));
}

/// Some of a bias, a residual, a clamp, an activation and a gate for each image.
Value add_epilogue(Random& random, Model& model, Value y, bool is_image = true) {
  Builder& b = model.b;
  const int channel = is_image ? 1 : b.rank(y) - 1;
  const auto operand = [&](const Shape& shape) {
    return is_image ? image_input(model, shape) : model.input(shape);
  };
  Shape by_channel(b.rank(y), 1);
  by_channel[channel] = b.size(y, channel);
  if (random.one_in(2)) y = b.add(y, model.weight(random.tensor(static_sizes(by_channel))));
  if (random.one_in(2)) y = b.add(y, operand(b.shape(y)));
  if (random.one_in(2)) y = b.max(y, random.one_in(2) ? 0.0 : -0.5);
  if (random.one_in(3)) y = b.min(y, 6.0);
  if (random.one_in(3)) y = activate(static_cast<int>(random.between(1, 6)), b, y);
  by_channel[0] = b.size(y, 0);
  if (random.one_in(4)) y = b.mul(y, operand(by_channel));
  return random.one_in(5) ? b.add(operand(b.shape(y)), y) : y;
}

Value add_conv(Random& random, Model& model, Value x, const ops::Conv& conv, std::int64_t filters) {
  Ints sizes{filters, model.b.size(x, 1).value() / conv.groups};
  sizes.insert(sizes.end(), conv.window.size.begin(), conv.window.size.end());
  const std::int64_t terms = product(sizes) / filters;
  const double size = 2 / std::sqrt(static_cast<double>(terms));
  return model.b.emit(conv, {x, model.weight(random.tensor(sizes, -size, size))});
}

Graph any_conv(Random& random) {
  Model model;
  const auto groups = random.among<std::int64_t>({1, 1, 1, 2, 3, 16, 17});
  const auto some = [&] { return random.among<std::int64_t>({1, 1, 4, groups > 3 ? 1 : 19, 8}); };
  Ints sizes{some() * groups, some()};
  Shape shape{random.between(1, 2), sizes[1] * groups};
  const ops::Window window = random_window(random, shape);
  sizes.insert(sizes.end(), window.size.begin(), window.size.end());
  const Value weights =
      random.one_in(5) ? model.input(to_shape(sizes)) : model.weight(random.tensor(sizes));
  Shape wider = shape;
  wider[1] = shape[1] + 3;
  const Value x = random.one_in(3) ? model.b.slice(image_input(model, wider), 1, 2, shape[1], 1)
                                   : model.input(shape);
  const Value y =
      add_epilogue(random, model, model.b.emit(ops::Conv{window, groups}, {x, weights}));
  random.one_in(4) ? model.output(y) : image_output(model, y);
  return std::move(model.graph);
}

Graph any_matmul(Random& random) {
  Model model;
  const auto some = [&] { return random.among<std::int64_t>({1, 2, 7, 16, 33, 65}); };
  const auto operand = [&](Shape shape, const Dim& rows, const Dim& columns, bool constant) {
    shape.insert(shape.end(), {rows, columns});
    const Ints order = random.permutation(static_cast<int>(shape.size()));
    shape = pick(shape, order);
    const Value x =
        constant ? model.weight(random.tensor(static_sizes(shape))) : model.input(shape);
    return model.b.transpose(x, inverse_permutation(order));
  };
  const auto batch = random.among<Shape>({{}, {1}, {3}, {2, 3}});
  const Ints sizes{some(), random.one_in(8) ? 801 : some(), some()};
  const Value left = operand(batch, sizes[0], sizes[1], false);
  const Value right =
      operand(random.one_in(2) ? batch : Shape{}, sizes[1], sizes[2], random.one_in(2));
  model.output(add_epilogue(random, model, model.b.emit(ops::MatMul{}, {left, right}), false));
  return std::move(model.graph);
}

Graph any_3x3(Random& random) {
  Model model;
  ops::Window window = square_window(2, 3, 1, 1);
  for (Ints* pads : {&window.pad_before, &window.pad_after}) {
    for (std::int64_t& pad : *pads) pad = random.among<std::int64_t>({0, 1, 1, 1, 7});
  }
  const Value x =
      image_input(model, {random.between(1, 2), random.among<std::int64_t>({16, 21, 35}),
                          random.between(3, 9), random.between(3, 14)});
  const Value y = add_conv(random, model, x, {window}, random.among<std::int64_t>({16, 19, 70}));
  image_output(model, add_epilogue(random, model, y));
  return std::move(model.graph);
}

ops::Window any_depthwise_window(Random& random, int rank) {
  const auto size = random.among<std::int64_t>({3, 3, 5, 7, 2});
  ops::Window window =
      square_window(rank, size, random.among<std::int64_t>({1, 1, 2, 2, 3}), size / 2);
  if (random.one_in(5)) window.dilation = Ints(rank, 2);
  if (random.one_in(4)) window.pad_before = Ints(rank, random.between(0, size + 1));
  return window;
}

Graph any_depthwise(Random& random) {
  Model model;
  const auto channels = random.among<std::int64_t>({16, 17, 40});
  const std::int64_t widest = std::min<std::int64_t>(8, cpu::product_loops(false).lanes);
  const std::int64_t group =
      channels == 17 ? 1 : random.among<std::int64_t>({1, widest, (widest + 1) / 2});
  Shape shape{random.between(1, 2), channels, random.between(13, 23)};
  if (!random.one_in(4)) shape.emplace_back(random.between(13, 16));
  const ops::Window window = any_depthwise_window(random, static_cast<int>(shape.size()) - 2);
  const Value y =
      add_conv(random, model, image_input(model, shape), {window, channels / group}, channels);
  image_output(model, add_epilogue(random, model, y));
  return std::move(model.graph);
}

Graph any_chain(Random& random) {
  Model model;
  Builder& b = model.b;
  const auto channels = random.among<std::int64_t>({17, 32, 70});
  const bool expands = !random.one_in(4);
  const bool is_stem = random.one_in(3);
  Value y = image_input(model,
                        {random.between(1, 3), expands ? 5 : channels, random.between(13, 17), 14});
  if (expands) {
    y = add_conv(random, model, y, {square_window(2, is_stem ? 3 : 1, 1, is_stem ? 1 : 0)},
                 channels);
    y = activate(1, b, b.add(y, model.weight(random.tensor({channels, 1, 1}))));
  }
  y = b.max(add_conv(random, model, y, {any_depthwise_window(random, 2), channels}, channels), 0.0);
  if (!expands || !random.one_in(3)) {
    y = add_conv(random, model, y, {square_window(2, 1, 1, 0)}, 9);
    y = b.add(y, image_input(model, b.shape(y)));
  }
  image_output(model, y);
  return std::move(model.graph);
}

/// A pointwise convolution of a normalized or gated input.
Graph any_prologue(Random& random) {
  Model model;
  Builder& b = model.b;
  const auto channels = random.among<std::int64_t>({3, 40, 421});
  Value x = image_input(model, {3, channels, 5, random.between(2, 7)});
  const auto by_channel = [&] { return model.weight(random.tensor({channels, 1, 1})); };
  x = random.one_in(2) ? b.max(b.add(b.mul(x, by_channel()), by_channel()), 0.0)
                       : b.mul(x, model.input({3, channels, 1, 1}));
  if (random.one_in(3)) x = activate(static_cast<int>(random.between(0, 6)), b, x);
  image_output(model,
               add_conv(random, model, x, {square_window(2, 1, random.between(1, 2), 0)}, 21));
  return std::move(model.graph);
}

Graph any_attention(Random& random) {
  Model model;
  Builder& b = model.b;
  const auto some = [&] { return random.among<std::int64_t>({1, 7, 16, 33, 70}); };
  const Dim batch = random.between(1, 2);
  const Dim heads = random.between(1, 3);
  const Ints sizes{some(), some(), some()};
  const auto operand = [&](const Dim& rows, const Dim& columns) {
    const Ints order = random.one_in(2) ? Ints{0, 2, 1, 3} : random.permutation(4);
    return b.transpose(model.input(pick(Shape{batch, heads, rows, columns}, order)),
                       inverse_permutation(order));
  };
  Values inputs{operand(sizes[0], sizes[2]), operand(sizes[1], sizes[2]),
                operand(sizes[1], some())};
  if (!random.one_in(3)) {
    // With one key to a row, many a query has none that counts.
    Value mask =
        model.input({batch, 1, random.one_in(2) ? sizes[0] : 1, random.one_in(4) ? 1 : sizes[1]});
    if (random.one_in(2)) mask = b.less(mask, 0.3);
    inputs.push_back(b.broadcast(mask, {batch, heads, sizes[0], sizes[1]}));
  }
  model.output(b.transpose(b.emit(ops::Attention{0.7}, inputs), random.permutation(4)));
  return std::move(model.graph);
}

struct Family {
  const char* method;
  Graph (*make)(Random&);
  int count;
};

constexpr std::array kFamilies{
    Family{"tiled", any_conv, 80},       Family{"tiled", any_matmul, 80},
    Family{"tiled", any_prologue, 20},   Family{"winograd 2x2", any_3x3, 12},
    Family{"winograd 4x4", any_3x3, 12}, Family{"depthwise", any_depthwise, 50},
    Family{"chain", any_chain, 16},      Family{"attention", any_attention, 30}};

TEST_P(CpuLoops, EveryMethodTakesAwkwardSizesLayoutsAndFormulas) {
  if (GetParam() == HWY_SSSE3 || GetParam() == HWY_SSE4) GTEST_SKIP() << "it uses the plain loops";
  for (const Family& family : kFamilies) {
    const Preferring preferring(family.method);
    for (int seed = 0; seed < seeds_of(family.count); ++seed) {
      Random random(seed + 1000 * static_cast<int>(GetParam() % 97));
      const Graph graph = family.make(random);
      const BuildSetup setup{.abilities = {.conv_prologue = true}, .threads = 1 + seed % 3};
      ASSERT_TRUE(kernels_agree(graph, random.inputs(graph), 1e-5, setup, family.method))
          << family.method << ", seed " << seed;
    }
  }
}

TEST(CpuProducts, RoundOnlyTheirFactorsInBfloat16) {
  if (cpu::product_loops(true).per_word == 1) GTEST_SKIP() << "the processor has no bfloat16";
  for (const Family& family : kFamilies) {
    if (family.make == any_depthwise || family.method == std::string("winograd 4x4")) continue;
    const Preferring preferring(family.method);
    for (int seed = 0; seed < seeds_of(family.count); ++seed) {
      Random random(seed);
      const Graph graph = family.make(random);
      const BuildSetup setup{.abilities = {.conv_prologue = true}, .precision = DType::bfloat16};
      // Two factors of 8 bits each; an epilogue may clamp the largest result to a part of the sums.
      ASSERT_TRUE(kernels_agree(graph, random.inputs(graph), 0x1p-5, setup, " bf16"))
          << family.method << ", seed " << seed;
    }
  }
}

TEST(CpuProducts, ActivationsBesideBfloat16AreFarFinerThanIt) {
  if (cpu::product_loops(true).per_word == 1) GTEST_SKIP() << "the processor has no bfloat16";
  using enum cpu::Activation;
  const auto logistic = [](double x) { return 1 / (1 + std::exp(-x)); };
  const auto exact = [&](cpu::Activation kind, double x) {
    if (kind == sigmoid) return logistic(x);
    if (kind == gelu) return x * std::erfc(-x * std::numbers::sqrt2 / 2) / 2;
    return x * logistic(
                   kind == silu ? x : (x + 0.044715 * x * x * x) * std::sqrt(8 / std::numbers::pi));
  };
  std::vector<float> given{NAN, INFINITY, 3e38F, -3e38F, 1e-30F, -1e-30F};
  for (int i = -20000; i <= 20000; ++i)
    given.push_back(static_cast<float>(i * std::abs(i)) * 1e-6F);
  std::vector<float> results(given.size());
  for (const cpu::Activation kind : {sigmoid, silu, gelu, tanh_gelu}) {
    cpu::row_loops(2).apply({.activation = kind}, {given.data()}, {results.data()},
                            {1, std::ssize(given)});
    EXPECT_TRUE(std::isnan(results[0]));
    EXPECT_EQ(results[1], exact(kind, INFINITY));
    for (std::size_t i = 2; i < given.size(); ++i) {
      const double expected = exact(kind, given[i]);
      ASSERT_NEAR(results[i], expected, 5e-4 * std::abs(expected) + 1e-6) << "at " << given[i];
    }
  }
}

TEST(CpuProducts, OneDnnTakesAnyWindowLayoutAndEpilogue) {
  const Preferring preferring("oneDNN");
  for (int seed = 0; seed < seeds_of(300); ++seed) {
    Random random(seed);
    const Graph graph = seed % 2 == 0 ? any_conv(random) : any_matmul(random);
    ASSERT_TRUE(kernels_agree(graph, random.inputs(graph), 1e-5)) << "seed " << seed;
  }
}

TEST(CpuProducts, KeepTensorsOfTwoGibibytesFromOneDnn) {
  const Preferring preferring("oneDNN");
  Random random(1);
  const auto first_kernel = [&](std::int64_t side) {
    Model model;
    const Value x = image_input(model, {1, 32, side, side});
    image_output(model, add_conv(random, model, x, {square_window(2, 1, 1, 0)}, 16));
    return build(model.graph)->built().kernels().at(0);
  };
  if (!first_kernel(64).starts_with("oneDNN")) GTEST_SKIP() << "this build has no oneDNN";
  EXPECT_EQ(first_kernel(4096), "tiled");
}

/// At sizes that are cut into blocks and shared among threads. The reference would be slow.
TEST(CpuProducts, MethodsAgreeAtLargerSizes) {
  for (int seed = 0; seed < seeds_of(30); ++seed) {
    Random random(seed);
    Model model;
    const auto groups = random.among<std::int64_t>({1, 1, 1, 2, 32, 100});
    const auto some = [&] {
      return groups * random.among(groups > 2 ? Ints{1, 1, 4, 8} : Ints{3, 7, 24, 64, 100, 421});
    };
    const auto size = random.among<std::int64_t>({1, 3});
    const Value x = image_input(model, {random.between(1, 3), some(), 14, random.between(5, 30)});
    const ops::Conv conv{square_window(2, size, random.between(1, 2), size / 2), groups};
    image_output(model, add_epilogue(random, model, add_conv(random, model, x, conv, some())));
    const Tensors inputs = random.inputs(model.graph);
    const auto results_of = [&](const char* method) {
      const Preferring preferring(method);
      return run(build(model.graph, {.threads = 1 + seed % 4}), inputs);
    };
    const Tensors expected = results_of("oneDNN");
    for (const char* method : {"tiled", "winograd 2x2", "winograd 4x4", "depthwise"}) {
      ASSERT_TRUE(agree(results_of(method), expected, 1e-5)) << method << ", seed " << seed;
    }
  }
}

TEST(CpuProducts, ThreadsShareTheChannelsOfASmallImage) {
  Random random(6);
  Model model;
  const Value x = image_input(model, {2, 203, 5, 4});
  const Value y = add_conv(random, model, x, {square_window(2, 3, 1, 1), 203}, 203);
  const Value biased = model.b.add(y, model.weight(random.tensor({203, 1, 1})));
  image_output(model, model.b.mul(model.b.add(biased, x), x));
  EXPECT_TRUE(
      kernels_agree(model.graph, random.inputs(model.graph), 1e-5, {.threads = 3}, "depthwise"));
}

TEST(CpuProducts, PassNanAndInfinityThroughAClampWhenStrict) {
  Random random(3);
  Model model;
  const Value x = model.input({1, 16, 9, 9});
  image_output(model,
               model.b.max(add_conv(random, model, x, {square_window(2, 3, 1, 1)}, 16), 0.0));
  const Tensors inputs = random.inputs(model.graph);
  inputs[0].as<float>()[7] = NAN;
  inputs[0].as<float>()[60] = INFINITY;
  for (const char* method : {"oneDNN", "tiled", "winograd"}) {
    const Preferring preferring(method);
    EXPECT_TRUE(kernels_agree(model.graph, inputs, 1e-5, {.strict_nan = true})) << method;
  }
}

TEST(CpuProducts, CountExactlyWithWholeWeights) {
  const Preferring preferring("winograd");
  Random random(5);
  Model model;
  const Value x = model.b.apply(ops::Fn::round, {model.b.mul(model.input({1, 16, 24, 24}), 9.0)});
  const Tensor weights = random.tensor({16, 16, 3, 3}, -3, 3, DType::int8).dense(DType::float32);
  model.output(model.b.emit(ops::Conv{square_window(2, 3, 1, 1)}, {x, model.weight(weights)}));
  EXPECT_TRUE(kernels_agree(model.graph, random.inputs(model.graph), 0, {}, "winograd"));
}

TEST_P(CpuLoops, BuiltInActivationsAreAccurateAndKeepNanAndInfinity) {
  std::vector<double> values{NAN, INFINITY, -INFINITY, 0, 1e30, -1e30};
  for (double x = 1e-4; x < 200; x *= 1.05) values.insert(values.end(), {x, -x});
  const Tensor x = tensor_of(values).restrided({std::ssize(values), 1}, {{1, 1}});
  const Preferring preferring("tiled");
  for (int which = 0; which < 6; ++which) {
    Model model;
    const Value one = model.weight(Tensor::scalar(DType::float32, 1.0).broadcast_to({1, 1}));
    const Value y = model.b.emit(ops::MatMul{}, {model.input(to_shape(x.sizes)), one});
    model.output(activate(which, model.b, y));
    const auto built = build(model.graph);
    ASSERT_EQ(built->built().kernels(), std::vector<std::string>{"tiled"});
    const std::vector<double> got = values_of(run(built, {x})[0]);
    const std::vector<double> wanted = values_of(evaluate(model.graph, {x})[0]);
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
      const double scale = which == 0 ? 1 : std::abs(values[i]);
      ASSERT_NEAR(got[i], wanted[i], 5e-7 * scale) << "activation " << which << " of " << values[i];
    }
  }
}

TEST_P(CpuLoops, NormalizeRowsOfAnyLengthAndLayout) {
  for (int seed = 0; seed < seeds_of(60); ++seed) {
    Random random(seed);
    Model model;
    const auto length = random.among<std::int64_t>({1, 5, 16, 33, 2100});
    const Ints order = random.one_in(2) ? row_major(3) : random.permutation(3);
    const Value x = model.b.transpose(model.input(pick(Shape{3, 7, length}, order)),
                                      inverse_permutation(order));
    const ops::Normalize normalize{static_cast<ops::Normalization>(seed % 3),
                                   random.one_in(4) ? Ints{1, 2} : Ints{2}, 1e-5};
    Value y = model.b.emit(normalize, {model.b.mul(x, 30.0)});
    if (random.one_in(2)) y = model.b.mul(y, model.weight(random.tensor({length})));
    model.output(add_epilogue(random, model, y, false));
    const Tensors inputs = random.inputs(model.graph);
    if (normalize.axes.size() == 1) {
      inputs[0].as<float>()[random.between(0, 20)] =
          random.among<float>({NAN, INFINITY, -INFINITY});
    }
    ASSERT_TRUE(kernels_agree(model.graph, inputs, 1e-5, {}, "normalize")) << "seed " << seed;
  }
}

}  // namespace
}  // namespace tensorkiln::test
