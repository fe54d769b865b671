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

// clang-format off
constexpr auto kTiles = std::to_array<Tile>({
    {1, 2, 2}, {2, 2, 2}, {2, 4, 2}, {2, 7, 2}, {1, 7, 2}, {4, 4, 2}, {4, 7, 2}, {7, 4, 2}, {7, 7, 2}, {1, 1, 2}, {7, 2, 2},
    {1, 1, 4}, {1, 2, 4}, {2, 2, 4}, {4, 2, 4}, {7, 2, 4}, {4, 4, 4}, {7, 4, 4}, {7, 1, 4},
    {1, 1, 8}, {2, 1, 8}, {7, 1, 8}, {2, 2, 8}});
// clang-format on

constexpr std::size_t kLikelyTiles = 10;

/// The input that a tile reads.
struct Patch {
  std::int64_t rows;
  std::int64_t columns;

  Patch(const Tile& tile, const ops::Window& window)
      : rows((tile.height - 1) * window.stride[0] + window.size[0]),
        columns((tile.width - 1) * window.stride[1] + window.size[1]) {}
};

/// How many rows of input a thread has registers to fetch ahead; 0 if it has too few for the tile.
std::int64_t rows_ahead(const Tile& tile, const ops::Window& window, DType dtype) {
  const Patch patch(tile, window);
  const auto registers = [&](std::int64_t ahead) {
    const std::int64_t sums =
        std::min<std::int64_t>(tile.height, ceil_div(window.size[0], window.stride[0])) *
        tile.width;
    const std::int64_t weights =
        std::min(patch.rows - window.size[0] + 1 + ahead, window.size[0]) * window.size[1];
    const std::int64_t inputs = std::min(ahead + 1, patch.rows) * patch.columns;
    return tile.lanes * (sums + weights) + tile.lanes * inputs * bytes_of(dtype) / 4;
  };
  constexpr std::int64_t kMost = 180;
  constexpr std::int64_t kComfortable = 100;  // Beyond this, fewer threads fit.
  if (registers(1) > kMost) return 0;
  std::int64_t ahead = 1;
  while (ahead < patch.rows && registers(ahead + 1) <= (ahead < 2 ? kMost : kComfortable)) ++ahead;
  return ahead;
}

/// In cycles. It only has to put the best tile among the first few.
double estimate(const Problem& problem, const Tile& tile) {
  const ops::Window& window = problem.step.as<ops::Conv>()->window;
  const Patch patch(tile, window);
  const Ints sizes = map(problem.step.output.shape, std::mem_fn(&Dim::opt));
  const std::int64_t threads = sizes[0] * sizes[1] / tile.lanes * ceil_div(sizes[2], tile.height) *
                               ceil_div(sizes[3], tile.width);
  const std::int64_t taps = product(window.size);
  const std::int64_t instructions =
      60 + patch.rows * patch.columns * (6 + tile.lanes) + taps * (2 + 2 * tile.lanes) +
      std::int64_t{tile.height} * tile.width * (8 + (taps + 4) * tile.lanes);
  return static_cast<double>(instructions) *
         (static_cast<double>(threads) / (128.0 * problem.machine.multiprocessors) + 2);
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
  // Literal strides save a third of the instructions, which is worth a large layer's own code.
  constexpr std::int64_t kLarge = 1 << 20;
  const auto stride = [&](const Dim& dim) {
    return dim.is_static() && product(shape).opt() > kLarge ? dim.text() : writer.opaque_size(dim);
  };
  const auto axis = [&](int i) {
    const std::array fields{writer.opaque_divisor(tiles[i]), writer.opaque_size(shape[i + 2]),
                            writer.opaque_size(input.shape[i + 2]), stride(input.strides[i + 2]),
                            writer.opaque_size(window.pad_before[i])};
    return fmt::format("{{{}}}", fmt::join(fields, ", "));
  };
  Operand weights = step.inputs[1];
  const std::array fields{
      writer.pointer(input),
      writer.pointer(rearrange_constant(weights, DType::float32, {1, 2, 3, 0}), DType::float32),
      writer.opaque_size(threads),
      writer.opaque_divisor(runs),
      stride(shape[1]),
      writer.opaque_size(input.strides[0]),
      axis(0),
      axis(1)};
  const std::string body = fmt::format(
      "  depthwise<Epilogue, {}, {}, {}, {}, {}, {}>(args, DepthwiseProblem<{}>{{\n      {}}});\n",
      window.size[0], window.size[1], window.stride[0], tile.height, tile.width,
      rows_ahead(tile, window, input.dtype), type_name(input.dtype),
      fmt::join(fields, ",\n      "));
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
  auto tiles = kTiles;
  std::stable_sort(tiles.begin(), tiles.end(), [&](const Tile& a, const Tile& b) {
    return estimate(problem, a) < estimate(problem, b);
  });
  for (const Tile& tile : tiles) {
    Tiling reading = tiling_by_axis(input.shape, 1);
    Tiling writing = tiling_by_axis(step.output.shape, 1);
    reading.lanes = writing.lanes = tile.lanes;
    if (tile.lanes * bytes_of(input.dtype) < 4) continue;
    if (reading.access(input) != "Access::packed" || rows_ahead(tile, window, input.dtype) == 0)
      continue;
    candidates.push_back({fmt::format("depthwise {}x{}x{}", tile.height, tile.width, tile.lanes),
                          {write_kernel(problem, writing, tile)},
                          0,
                          candidates.size() < kLikelyTiles ? Promise::likely : Promise::unlikely});
  }
  return candidates;
}

}  // namespace tensorkiln::cuda
