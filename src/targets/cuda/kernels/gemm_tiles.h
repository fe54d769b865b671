#pragma once

#include "support/algorithms.h"
#include "targets/cuda/api/gpu.h"

namespace tensorkiln::cuda {

constexpr int kTileDepth = 64;

/// One configuration of implicit_gemm.cuh or persistent_gemm.cuh.
struct GemmTile {
  int rows;
  int columns;
  int stages;
  int warp_rows = 0;  ///< The warps of an mma.sync product; 0 for wgmma.
  int warp_columns = 0;
  int pending = 0;
  int split = 1;
  bool persistent = false;
  bool together = false;  ///< Whether a persistent block's consumers share each tile.
  int cluster = 1;        ///< Persistent blocks that share their weights.

  bool uses_wgmma() const { return warp_rows == 0; }
  int threads() const {
    return persistent ? 384 : uses_wgmma() ? 2 * rows : 32 * warp_rows * warp_columns;
  }
  /// Where the sums are gathered in shared memory, and how much of that a block needs in all.
  int sums_offset(std::int64_t depth) const;
  int shared_bytes(std::int64_t depth) const;
  std::string name() const;

 private:
  int stage_bytes(std::int64_t depth) const;
};

struct GemmSize {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
};

/// The configurations that fit the machine, by estimated time, fastest first.
std::vector<GemmTile> rank_tiles(const GemmSize& size, const Machine& machine);

/// The same for the persistent ones.
std::vector<GemmTile> rank_persistent_tiles(const GemmSize& size, const Machine& machine);

}  // namespace tensorkiln::cuda
