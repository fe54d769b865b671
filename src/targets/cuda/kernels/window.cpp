// The kernels of window.cuh: pooling, and convolution without tensor cores.

#include "ops/conv.h"
#include "ops/pool.h"
#include "targets/cuda/codegen/formula.h"

namespace tensorkiln::cuda {
namespace {

constexpr int kAxes = 3;

/// Declares the type `Input`, and gives an expression of it. An empty window adapts.
std::string write_image(KernelWriter& writer, const ops::Window& window,
                        const std::string& access) {
  const Step& step = writer.problem().step;
  const Operand& input = step.inputs[0];
  std::vector<std::string> axes(kAxes + 2 - input.rank(), "{{1, 0, 0}, 1, 0, 1, 1, 1, 0, 0}");
  for (int i = 0; i + 2 < input.rank(); ++i) {
    const std::array sizes{writer.divisor(step.output.shape[i + 2]),
                           writer.size(input.shape[i + 2]), writer.size(input.strides[i + 2])};
    const Ints taps = window.rank() == 0
                          ? Ints{0, 1, 1, 0, 0}
                          : Ints{window.size[i], window.stride[i], window.dilation[i],
                                 window.pad_before[i], window.pad_after[i]};
    axes.push_back(fmt::format("{{{}, {}}}", fmt::join(sizes, ", "), fmt::join(taps, ", ")));
  }
  writer.declare(fmt::format("using Input = Image<{}, {}>;\n\n", type_name(input.dtype), access));
  const std::array fields{writer.pointer(input), writer.size(input.strides[0]),
                          writer.size(input.strides[1])};
  return fmt::format("Input{{{}, {{{}}}}}", fmt::join(fields, ", "), fmt::join(axes, ", "));
}

/// How lanes along one axis of an operand can be read.
std::string access_along(const Operand& operand, int axis, int lanes) {
  Tiling tiling = tiling_by_axis(operand.shape, axis);
  tiling.lanes = lanes;
  return tiling.access(operand);
}

Candidates pool_candidates(const Problem& problem) {
  const Step& step = problem.step;
  const ops::Pool& pool = *step.as<ops::Pool>();
  Tiling tiling = tiling_by_axis(step.output.shape, 1);
  tiling.choose_lanes(tiling.columns(), step.inputs[0].dtype, problem.machine);
  KernelWriter writer(problem, "window.cuh");
  const std::string image = write_image(writer, pool.adaptive.empty() ? pool.window : ops::Window{},
                                        access_along(step.inputs[0], 1, tiling.lanes));
  const std::string compute = fmt::format("Pool<Pooling::{}, Input>{{{}}}", pool.kind, image);
  return {{"pool", {finish_map(writer, "pool", tiling, compute)}}};
}

Part direct_conv_part(const Problem& problem) {
  const Step& step = problem.step;
  const ops::Conv& conv = *step.as<ops::Conv>();
  Operand weights = step.inputs[1];
  const std::int64_t group_filters = weights.shape[0].value() / conv.groups;
  const std::int64_t group_channels = weights.shape[1].value();
  const bool is_depthwise = group_filters == 1 && group_channels == 1;
  Tiling tiling = tiling_by_axis(step.output.shape, 1);
  tiling.choose_lanes(is_depthwise ? conv.groups : group_filters, step.precision, problem.machine);

  Argument argument{weights};
  if (problem.plan.is_constant(weights)) {
    AxisOrder filters_last = channels_last(weights.rank());
    std::rotate(filters_last.begin(), filters_last.begin() + 1, filters_last.end());
    argument = rearrange_constant(weights, step.precision, filters_last);
  }
  KernelWriter writer(problem, "window.cuh");
  const std::string image =
      write_image(writer, conv.window,
                  is_depthwise ? access_along(step.inputs[0], 1, tiling.lanes) : "Access::same");
  auto strides = map(weights.strides, [&](const Dim& stride) { return writer.size(stride); });
  strides.insert(strides.begin() + 2, kAxes - conv.window.rank(), "0");
  const std::string compute = fmt::format(
      "DirectConv<Input, {}, {}>{{{}, {}, {{{}}}, {}, {}}}", type_name(weights.dtype),
      access_along(weights, 0, tiling.lanes), image, writer.pointer(argument, weights.dtype),
      fmt::join(strides, ", "), group_filters, group_channels);
  return finish_map(writer, "direct_conv", tiling, compute);
}

const AtLoad kRegistration([] {
  kernel_registry().add(std::string(ops::Pool::kName), pool_candidates);
});

}  // namespace

Candidate direct_conv_candidate(const Problem& problem) {
  constexpr std::int64_t kFewChannels = 4;
  SplitStep split(problem.step);
  if (!split.core.prologue.empty()) {
    split.stage_input(0, split.core.precision, channels_last(split.core.output.rank()));
  }
  Candidate candidate =
      surround("direct", problem, split, direct_conv_part(problem.with(split.core)));
  if (problem.step.as<ops::Conv>()->groups == 1 ||
      problem.step.inputs[1].shape[1].value() > kFewChannels) {
    candidate.promise = Promise::last_resort;
  }
  return candidate;
}

}  // namespace tensorkiln::cuda
