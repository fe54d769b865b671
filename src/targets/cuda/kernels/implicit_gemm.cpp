#include <bit>
#include <cstring>

#include "targets/cuda/codegen/formula.h"
#include "targets/cuda/kernels/gemm_geometry.h"
#include "targets/cuda/kernels/gemm_tiles.h"

namespace tensorkiln::cuda {
namespace {

std::string_view unit_name(DType dtype) {
  return dtype == DType::int8 ? "BytePair" : type_name(dtype);
}

/// The weights' columns with padding, so that every tile can be read whole.
std::int64_t padded_columns(const Geometry& geometry, const GemmTile& tile) {
  return round_up(geometry.columns, tile.columns);
}

/// The adjacent columns that a thread finishes together.
int lanes_for(const Step& step, const Geometry& geometry, const GemmTile& tile) {
  const bool fills_words = tile.persistent && bytes_of(step.output.dtype) == 1 &&
                           tile.columns % 64 == 0 && geometry.columns % 16 == 0;
  return fills_words ? 16 : 8;
}

/// Lays the weights out as the tiles of tensor_core.cuh, with zeros beyond the edges.
Tensor pack_weights(const Tensor& weights, const Geometry& geometry, DType dtype,
                    const GemmTile& tile, std::int64_t lanes) {
  const Tensor matrix = weights.dense(dtype, geometry.weight_order);
  const std::int64_t depth = geometry.depth();
  const std::int64_t columns = padded_columns(geometry, tile);
  Tensor packed = Tensor::empty(DType::uint16, {ceil_div(depth, kTileDepth), columns, kTileDepth});
  std::memset(packed.data, 0, packed.span_bytes());
  for (std::int64_t column = 0; column < geometry.columns; ++column) {
    // wgmma deals pairs of columns to four threads in turn, and persistent_gemm.cuh wants runs.
    const std::int64_t within = column % (4 * lanes);
    const std::int64_t place =
        tile.persistent ? column - within + within % lanes / 2 * 8 + within / lanes * 2 + column % 2
                        : column;
    for (std::int64_t k = 0; k < depth; k += Geometry::kChunk) {
      const std::int64_t chunk = (k % kTileDepth / Geometry::kChunk) ^ (place % 8);
      const std::int64_t to =
          (k / kTileDepth * columns + place) * kTileDepth + chunk * Geometry::kChunk;
      std::memcpy(packed.as<std::uint16_t>() + to,
                  matrix.data + (column * depth + k) * Geometry::kUnitBytes,
                  std::size_t{Geometry::kChunk} * Geometry::kUnitBytes);
    }
  }
  return packed;
}

std::string write_problem(KernelWriter& writer, const Geometry& geometry, const GemmTile& tile) {
  const Step& step = writer.problem().step;
  const DType dtype = step.precision;
  const ops::Window& window = geometry.window;
  const int lanes = lanes_for(step, geometry, tile);
  const Argument weights{
      step.inputs[1],
      fmt::format("tiles {} {} {} {}", dtype, padded_columns(geometry, tile), tile.persistent,
                  lanes),
      [=](const Tensor& data) { return pack_weights(data, geometry, dtype, tile, lanes); }};
  const auto number = [&](const Dim& value) { return writer.opaque_size(value); };
  const auto axis = [&](int i) {
    if (geometry.is_matrix()) return std::string("{}");
    const std::array fields{number(geometry.input[i + 1]), number(geometry.strides[i + 1]),
                            number(window.stride[i]), number(window.dilation[i]),
                            number(window.pad_before[i])};
    return fmt::format("{{{}}}", fmt::join(fields, ", "));
  };
  const std::array fields{
      fmt::format("reinterpret_cast<const {}*>({})", unit_name(dtype),
                  writer.pointer(step.inputs[0])),
      "reinterpret_cast<const char*>(" + writer.pointer(weights, dtype) + ")",
      number(geometry.rows()),
      number(geometry.columns),
      number(geometry.depth()),
      number(padded_columns(geometry, tile) * kTileDepth * Geometry::kUnitBytes),
      writer.opaque_divisor(ceil_div(geometry.columns, tile.columns)),
      number(std::countr_zero(static_cast<unsigned>(tile.split))),
      number(tile.sums_offset(geometry.depth())),
      writer.divisor(geometry.result[1]),
      writer.divisor(geometry.result[2]),
      writer.divisor(geometry.channels),
      writer.divisor(window.size[1]),
      number(geometry.strides[0]),
      axis(0),
      axis(1)};
  return fmt::format("  const GemmProblem<{}> problem{{\n      {}}};\n", unit_name(dtype),
                     fmt::join(fields, ",\n      "));
}

Part write_kernel(const Problem& problem, const Geometry& geometry, const GemmTile& tile) {
  const Step& step = problem.step;
  KernelWriter writer(problem, tile.persistent ? "persistent_gemm.cuh" : "implicit_gemm.cuh");
  const auto tiling_of = [&](const Operand& operand) {
    Tiling tiling = tiling_by_axis(operand.shape, geometry.channel_axis);
    tiling.lanes = lanes_for(step, geometry, tile);
    return tiling;
  };
  if (!step.prologue.empty()) {
    declare_formula(writer, "Prologue", step.prologue, tiling_of(step.inputs[0]), DType::float32,
                    step.precision, nullptr);
  }
  declare_epilogue(writer, tiling_of(step.output));
  std::string body = write_problem(writer, geometry, tile);
  const Dim blocks = ceil_div(geometry.rows(), Dim(std::int64_t{tile.rows} * tile.cluster)) *
                     ceil_div(geometry.columns, tile.columns);
  if (tile.persistent) {
    const auto map = find_input_map(problem, geometry, tile.rows);
    if (map) writer.set_tensor_map(*map);
    body += fmt::format(
        "  using Fetch = {}<{}, {}, {}>;\n"
        "  persistent_gemm<{}, {}, {}, {}, {}, Fetch, Epilogue>(args, problem);\n",
        map ? "EngineFetch" : "ThreadFetch", unit_name(step.precision), tile.rows,
        map ? !geometry.is_matrix() : !geometry.window.is_point(), tile.rows, tile.columns,
        tile.stages, tile.together, tile.cluster);
    return writer.finish(fmt::format("persistent_gemm_{}x{}", tile.rows, tile.columns), body,
                         {min(blocks, problem.machine.multiprocessors / tile.cluster),
                          tile.threads(), tile.cluster, tile.shared_bytes(geometry.depth())});
  }

  const std::string shape =
      fmt::format("{}, {}, {}", unit_name(step.precision), tile.rows, tile.columns);
  const std::string multiplier = tile.uses_wgmma() ? fmt::format("WarpgroupProduct<{}>", shape)
                                                   : fmt::format("WarpProduct<{}, {}, {}>", shape,
                                                                 tile.warp_rows, tile.warp_columns);

  body +=
      fmt::format("  implicit_gemm<{}, {}, {}, {}, {}, {}, {}, Epilogue>(args, problem);\n",
                  multiplier, tile.rows, tile.columns, tile.stages, tile.pending,
                  !geometry.window.is_point(), step.prologue.empty() ? "NoPrologue" : "Prologue");
  const int min_blocks = tile.pending > 0 ? 1 : 2;
  return writer.finish(fmt::format("gemm_{}x{}", tile.rows, tile.columns), body,
                       {blocks, tile.threads(), tile.split, tile.shared_bytes(geometry.depth())},
                       min_blocks);
}

}  // namespace

Candidates implicit_gemm_candidates(const Problem& problem) {
  const Step& step = problem.step;
  const bool has_type = step.precision == DType::float16 || step.precision == DType::int8 ||
                        (step.precision == DType::bfloat16 && problem.machine.capability >= 80);
  if (!has_type || !problem.plan.is_constant(step.inputs[1]) || needs_wide_indices(step)) return {};
  const std::optional<Geometry> geometry = find_geometry(step);
  if (!geometry) return {};

  const GemmSize size{geometry->rows().opt(), geometry->columns, geometry->depth()};
  std::vector<GemmTile> persistent;
  if (step.prologue.empty()) persistent = rank_persistent_tiles(size, problem.machine);
  if (!find_input_map(problem, *geometry, 1)) {
    std::erase_if(persistent, [](const GemmTile& tile) { return tile.rows > 128; });
  }
  Candidates candidates;
  const auto offer = [&](const std::vector<GemmTile>& tiles, std::size_t likely) {
    for (std::size_t i = 0; i < tiles.size(); ++i) {
      candidates.push_back({tiles[i].name(),
                            {write_kernel(problem, *geometry, tiles[i])},
                            0,
                            i < likely ? Promise::likely : Promise::unlikely});
    }
  };
  // A persistent block has no neighbour to hide its start, so it needs work enough.
  const std::int64_t work = ceil_div(size.rows, 64) * ceil_div(size.columns, 128);
  const bool is_large = !persistent.empty() && work >= problem.machine.multiprocessors;
  if (is_large) offer(persistent, 8);
  offer(rank_tiles(size, problem.machine), is_large ? 7 : 14);
  if (!is_large) offer(persistent, 2 * work >= problem.machine.multiprocessors ? 3 : 0);
  return candidates;
}

}  // namespace tensorkiln::cuda
