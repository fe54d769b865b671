#include "targets/cuda/kernels/gemm_tiles.h"

#include <fmt/format.h>

namespace tensorkiln::cuda {
namespace {

constexpr int kRowBytes = 2 * kTileDepth;
constexpr int kBarrierBytes = 256;

// Small tiles have many stages: their blocks wait for memory, not for arithmetic.
const std::vector<GemmTile> kSmallTiles{{16, 64, 8, 1, 4}, {32, 32, 10, 2, 2}, {32, 64, 7, 2, 2}};
const std::vector<GemmTile> kPortableTiles{
    {64, 32, 6, 2, 2},  {64, 64, 4, 2, 2},   {128, 32, 4, 4, 1},
    {128, 64, 3, 2, 2}, {128, 128, 3, 4, 2},
};
const std::vector<GemmTile> kHopperTiles{
    {64, 32, 8},  {64, 64, 5},  {64, 64, 3},   {64, 128, 4},           {128, 32, 4},
    {128, 64, 4}, {128, 64, 3}, {128, 128, 3}, {128, 128, 5, 0, 0, 1}, {128, 256, 4, 0, 0, 1},
};

struct PersistentForm {
  int rows;
  int columns;
  bool together = false;
  int cluster = 1;
};

const std::vector<PersistentForm> kPersistentForms{
    {128, 128},       {128, 128, false, 2},
    {128, 96},        {128, 96, false, 2},
    {64, 128},        {128, 64},
    {64, 256},        {128, 32},
    {128, 256, true}, {128, 192, true},
    {256, 128, true}, {128, 128, true},
    {128, 64, true},  {256, 64, true},
    {256, 32, true},
};

double estimate_persistent(const GemmTile& tile, const GemmSize& size, const Machine& machine) {
  constexpr double kBytesPerCycle = 50;
  const auto in_turn =
      static_cast<double>(ceil_div(ceil_div(size.rows, std::int64_t{tile.rows} * tile.cluster) *
                                       ceil_div(size.columns, tile.columns),
                                   machine.multiprocessors / tile.cluster));
  const double area = tile.rows * tile.columns;
  const double fetched = (tile.rows + 1.0 * tile.columns / tile.cluster) * kRowBytes;
  const double products = static_cast<double>(ceil_div(size.depth, kTileDepth)) *
                          std::max(area / 30, fetched / kBytesPerCycle);
  const double epilogue = 400 + area / (tile.together ? 16 : 8);
  const double start = 500.0 * tile.cluster;
  if (tile.together) return start + in_turn * (products + epilogue);
  return start + epilogue + in_turn * std::max(products, (products + epilogue) / 2);
}

/// In cycles. It only has to put the best configuration among the first few.
double estimate(const GemmTile& tile, const GemmSize& size, const Machine& machine) {
  constexpr double kBytesPerCycle = 40;
  constexpr double kBlockLatency = 2000;
  constexpr double kClusterLatency = 600;
  const double products_per_cycle = tile.uses_wgmma() ? 3000 : 1200;

  const std::int64_t blocks =
      ceil_div(size.rows, tile.rows) * ceil_div(size.columns, tile.columns) * tile.split;
  const std::int64_t in_turn = ceil_div(blocks, machine.multiprocessors);
  const std::int64_t resident = std::clamp(machine.shared_bytes / tile.shared_bytes(size.depth), 1,
                                           std::max(1, 32768 / (tile.rows * tile.columns)));
  const double area = tile.rows * tile.columns;
  const double per_step = std::max({(tile.rows + tile.columns) * kRowBytes / kBytesPerCycle,
                                    area * kTileDepth / products_per_cycle, 200.0});
  const auto steps = static_cast<double>(ceil_div(ceil_div(size.depth, kTileDepth), tile.split));
  return static_cast<double>(in_turn) * (steps * per_step + area / (tile.split > 1 ? 6 : 12)) +
         static_cast<double>(ceil_div(in_turn, resident)) *
             (kBlockLatency + (tile.split > 1 ? kClusterLatency : 0));
}

}  // namespace

int GemmTile::stage_bytes(std::int64_t depth) const {
  const std::int64_t used =
      std::min<std::int64_t>(stages, ceil_div(ceil_div(depth, kTileDepth), split));
  return static_cast<int>(used) * (rows + columns) * kRowBytes;
}

// In a cluster, other blocks send their sums while this one still reads its stages.
int GemmTile::sums_offset(std::int64_t depth) const { return split > 1 ? stage_bytes(depth) : 0; }

int GemmTile::shared_bytes(std::int64_t depth) const {
  if (persistent) return stages * (rows + columns) * kRowBytes + kBarrierBytes;
  return std::max(stage_bytes(depth), sums_offset(depth) + rows * (columns + 8) * 4);
}

std::string GemmTile::name() const {
  return fmt::format("{} {}x{}x{}{}{}{}",
                     persistent     ? "persistent"
                     : uses_wgmma() ? "wgmma"
                                    : "mma",
                     rows, columns, stages, split > 1 ? fmt::format(" split {}", split) : "",
                     together ? " together" : "", cluster > 1 ? " paired" : "");
}

std::vector<GemmTile> rank_persistent_tiles(const GemmSize& size, const Machine& machine) {
  if (machine.capability != 90) return {};
  constexpr int kMostStages = 8;
  std::vector<GemmTile> tiles = map(kPersistentForms, [&](const PersistentForm& form) {
    const int fitting =
        (machine.shared_bytes - kBarrierBytes) / ((form.rows + form.columns) * kRowBytes);
    return GemmTile{.rows = form.rows,
                    .columns = form.columns,
                    .stages = std::min(kMostStages, fitting),
                    .persistent = true,
                    .together = form.together,
                    .cluster = form.cluster};
  });
  std::stable_sort(tiles.begin(), tiles.end(), [&](const GemmTile& a, const GemmTile& b) {
    return estimate_persistent(a, size, machine) < estimate_persistent(b, size, machine);
  });
  return tiles;
}

std::vector<GemmTile> rank_tiles(const GemmSize& size, const Machine& machine) {
  std::vector<GemmTile> shapes = kSmallTiles;
  shapes.insert(shapes.end(), kPortableTiles.begin(), kPortableTiles.end());
  if (machine.capability == 90)
    shapes.insert(shapes.end(), kHopperTiles.begin(), kHopperTiles.end());
  const std::int64_t most_split =
      machine.capability >= 90 ? std::min<std::int64_t>(8, ceil_div(size.depth, kTileDepth)) : 1;

  std::vector<GemmTile> tiles;
  for (GemmTile tile : shapes) {
    while (tile.stages > 2 + tile.pending && tile.shared_bytes(size.depth) > machine.shared_bytes) {
      --tile.stages;
    }
    for (; tile.split <= most_split; tile.split *= 2) {
      if (tile.shared_bytes(size.depth) <= machine.shared_bytes) tiles.push_back(tile);
    }
  }
  std::stable_sort(tiles.begin(), tiles.end(), [&](const GemmTile& a, const GemmTile& b) {
    const auto rank = [&](const GemmTile& tile) {
      const bool superseded = machine.capability == 90 && tile.rows >= 64 && !tile.uses_wgmma();
      return std::pair(superseded, estimate(tile, size, machine));
    };
    return rank(a) < rank(b);
  });
  return tiles;
}

}  // namespace tensorkiln::cuda
