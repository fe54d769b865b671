// One constant can take minutes to fold, so Ctrl-C must be heard inside it.

#include "helpers.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "support/progress.h"

namespace tensorkiln::test {
namespace {

struct Interrupted {};

class Interrupts : public testing::Test {
 protected:
  void SetUp() override { set_interrupt_check(throw_at_every_tenth_poll); }
  void TearDown() override { set_interrupt_check(nullptr); }

 private:
  static void throw_at_every_tenth_poll() {
    static int polls = 0;
    if (++polls % 10 == 0) throw Interrupted{};
  }
};

TEST_F(Interrupts, StopOneEvaluationMidway) {
  Random random(0);
  const Tensor matrix = random.tensor({12, 12});
  const Tensor image = random.tensor({1, 1, 6, 6});
  const ops::Window window = square_window(2, 3, 1, 0);
  EXPECT_THROW(ops::MatMul{}.evaluate({matrix, matrix}), Interrupted);
  EXPECT_THROW(ops::Conv{window}.evaluate({image, random.tensor({1, 1, 3, 3})}), Interrupted);
  EXPECT_THROW((ops::Pool{ops::Pooling::max, window}.evaluate({image})), Interrupted);
}

}  // namespace
}  // namespace tensorkiln::test
