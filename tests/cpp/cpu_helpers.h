#pragma once

#include <hwy/targets.h>

#include "helpers.h"

namespace tensorkiln::test {

/// Compares with the reference evaluation. Also requires that some kernel has `kernel` in its name,
/// and that no step fell to the reference, which would be compared with itself.
inline testing::AssertionResult kernels_agree(const Graph& graph, const Tensors& inputs,
                                              double tolerance, const BuildSetup& setup = {},
                                              std::string_view kernel = "") {
  const auto model = build(graph, setup);
  const std::string kernels = fmt::format("{}", model->built().kernels());
  if (kernels.find("reference") != kernels.npos || kernels.find(kernel) == kernels.npos) {
    return testing::AssertionFailure() << kernels << "\n" << to_text(model->plans()[0]);
  }
  return agree(run(model, inputs), evaluate(graph, inputs), tolerance) << " by " << kernels << "\n"
                                                                       << to_text(graph);
}

/// Runs a test with each instruction set that the vector loops have and this processor knows.
class CpuLoops : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

/// A window, and an input shape that it fits.
inline ops::Window random_window(Random& random, Shape& shape) {
  ops::Window window;
  for (auto rank = random.between(1, 3); rank > 0; --rank) {
    window.size.push_back(random.between(1, 3));
    window.stride.push_back(random.between(1, 3));
    window.dilation.push_back(random.one_in(4) ? 2 : 1);
    window.pad_before.push_back(random.between(0, window.size.back() / 2));
    window.pad_after.push_back(random.between(0, window.size.back() / 2));
    shape.emplace_back(random.between(5, 9));
  }
  return window;
}

}  // namespace tensorkiln::test
