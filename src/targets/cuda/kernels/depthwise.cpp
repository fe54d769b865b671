#include "ops/conv.h"
#include "targets/cuda/codegen/formula.h"

namespace tensorkiln::cuda {
namespace {

/// What one thread makes.
struct Tile {
  int height;
  int width;
  int lanes;
};

constexpr auto kTiles = std::to_array<Tile>({{2, 2, 4},
                                             {1, 2, 2},
                                             {1, 1, 4},
                                             {1, 1, 2},
                                             {1, 2, 4},
                                             {2, 2, 2},
                                             {2, 4, 2},
                                             {2, 4, 4},
                                             {4, 4, 2},
                                             {1, 7, 2},
                                             {2, 7, 2},
                                             {2, 2, 8}});

bool fits_in_registers(const Tile& tile, const ops::Window& window, DType dtype) {
  constexpr std::int64_t kRegisters = 190;
  const std::int64_t patch = ((tile.height - 1) * window.stride[0] + window.size[0]) *
                             ((tile.width - 1) * window.stride[1] + window.size[1]);
  const std::int64_t floats = product(window.size) + std::int64_t{tile.height} * tile.width;
  return (floats * 4 + patch * bytes_of(dtype)) * tile.lanes <= kRegisters * 4;
}

Part write_kernel(const Problem& problem, const Tiling& tiling, const Tile& tile) {
  constexpr int kThreads = 128;
  const Step& step = problem.step;
  const ops::Window& window = step.as<ops::Conv>()->window;
  const Operand& input = step.inputs[0];
  const Shape& shape = step.output.shape;
  const Dim runs = floor_div(shape[1], Dim(tile.lanes));
  const Shape tiles{ceil_div(shape[2], Dim(tile.height)), ceil_div(shape[3], Dim(tile.width))};
  const Dim threads = shape[0] * product(tiles) * runs;

  KernelWriter writer(problem, "depthwise.cuh");
  declare_epilogue(writer, tiling);
  const auto axis = [&](int i) {
    const std::array fields{writer.opaque_divisor(tiles[i]), writer.opaque_size(shape[i + 2]),
                            writer.opaque_size(input.shape[i + 2]),
                            writer.opaque_size(input.strides[i + 2]),
                            writer.opaque_size(window.pad_before[i])};
    return fmt::format("{{{}}}", fmt::join(fields, ", "));
  };
  Operand weights = step.inputs[1];
  const std::array fields{
      writer.pointer(input),
      writer.pointer(rearrange_constant(weights, DType::float32, {1, 2, 3, 0}), DType::float32),
      writer.opaque_size(threads),
      writer.opaque_divisor(runs),
      writer.opaque_size(input.strides[0]),
      axis(0),
      axis(1)};
  const std::string body = fmt::format(
      "  depthwise<Epilogue, {}, {}, {}, {}, {}>(args, DepthwiseProblem<{}>{{\n      {}}});\n",
      window.size[0], window.size[1], window.stride[0], tile.height, tile.width,
      type_name(input.dtype), fmt::join(fields, ",\n      "));
  return writer.finish("depthwise", body, {ceil_div(threads, Dim(kThreads)), kThreads});
}

}  // namespace

Candidates depthwise_candidates(const Problem& problem) {
  const Step& step = problem.step;
  const ops::Conv& conv = *step.as<ops::Conv>();
  const ops::Window& window = conv.window;
  const Operand& input = step.inputs[0];
  const bool applies =
      window.rank() == 2 && input.shape[1] == conv.groups && step.output.shape[1] == conv.groups &&
      all_equal(window.dilation, 1) && window.stride[0] == window.stride[1] &&
      step.prologue.empty() &&
      (compute_type(step.precision) == DType::float32 || step.precision == DType::int8) &&
      problem.plan.is_constant(step.inputs[1]) && !needs_wide_indices(step);
  if (!applies) return {};

  Candidates candidates;
  for (const Tile& tile : kTiles) {
    Tiling reading = tiling_by_axis(input.shape, 1);
    Tiling writing = tiling_by_axis(step.output.shape, 1);
    reading.lanes = writing.lanes = tile.lanes;
    if (tile.lanes * bytes_of(input.dtype) < 4) continue;
    if (reading.access(input) != "Access::packed" || !fits_in_registers(tile, window, input.dtype))
      continue;
    candidates.push_back({fmt::format("depthwise {}x{}x{}", tile.height, tile.width, tile.lanes),
                          {write_kernel(problem, writing, tile)}});
  }
  return candidates;
}

}  // namespace tensorkiln::cuda
