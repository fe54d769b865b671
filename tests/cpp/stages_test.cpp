// Sizes that depend on data, through the public C++ interface.

#include "frontends/common/control.h"
#include "helpers.h"

namespace tensorkiln::test {
namespace {

/// y0 = 2 * x0[:x1], where x0 has 4 elements and nothing asserts that x1 is at most 4.
Graph doubled_beginning() {
  Model model;
  const Value x = model.input({4});
  const Dim count = model.b.unknown_size(0, 9, 2);
  frontends::measure(model.b, model.input({}, DType::int64), count);
  model.output(model.b.mul(model.b.slice(x, 0, 0, count), 2.0));
  return model.graph;
}

struct Stages : testing::Test {
  void run_with(std::int64_t taken, std::int64_t room) {
    count = taken;
    context.bind("x0", {x.data(), DType::float32, {4}});
    context.bind("x1", {&count, DType::int64, {}});
    context.bind("y0", {y.data(), DType::float32, {room}});
    EXPECT_EQ(context.shape("y0"), Ints{9});
    context.run();
  }

  const Engine engine{build(doubled_beginning())};
  Context context = engine.context();
  std::vector<float> x{1, 2, 3, 4};
  std::vector<float> y = std::vector<float>(9, -1);
  std::int64_t count = 0;
};

TEST_F(Stages, AnOutputFillsTheBeginningOfItsBuffer) {
  for (const std::int64_t taken : {0, 3}) {
    run_with(taken, 9);
    EXPECT_EQ(context.shape("y0"), Ints{taken});
  }
  EXPECT_EQ(y, (std::vector<float>{2, 4, 6, -1, -1, -1, -1, -1, -1}));
}

TEST_F(Stages, ASizeFromDataCannotLeaveItsTensors) {
  EXPECT_TRUE(throws<InputError>({"y0", "does not fit"}, [&] { run_with(3, 2); }));
  EXPECT_TRUE(throws<InputError>({"within its tensor"}, [&] { run_with(5, 9); }));
  EXPECT_TRUE(throws<InputError>({"outside the range 0..9"}, [&] { run_with(-1, 9); }));
  EXPECT_EQ(y, std::vector<float>(9, -1));
}

}  // namespace
}  // namespace tensorkiln::test
