#include "targets/cpu/products/tiling.h"

#include "support/algorithms.h"

namespace tensorkiln::cpu {

Tiling::Tiling(std::int64_t matrices, Extent whole, Extent largest, bool shares_panels, int threads,
               const std::function<double(Extent)>& cycles)
    : matrices_(matrices), whole_(whole), shares_panels_(shares_panels) {
  // Threads do not run equally fast, so a part of the last tile is spent waiting.
  const double waiting = threads > 1 ? 0.3 : 0;
  const std::int64_t extra = threads > 1 ? 3 * threads : 0;
  const Extent fewest{ceil_div(whole.rows, largest.rows), ceil_div(whole.columns, largest.columns)};
  double best = std::numeric_limits<double>::infinity();
  for (auto down = fewest.rows; down <= std::min(whole.rows, fewest.rows + extra); ++down) {
    for (auto across = fewest.columns; across <= std::min(whole.columns, fewest.columns + extra);
         ++across) {
      const double each = cycles({ceil_div(whole.rows, down), ceil_div(whole.columns, across)});
      const auto rounds = static_cast<double>(ceil_div(matrices * down * across, threads));
      if (each * (rounds + waiting) >= best) continue;
      best = each * (rounds + waiting);
      parts_ = {down, across};
      tile_cycles_ = each;
    }
  }
}

Tiling::Tile Tiling::operator[](std::int64_t index) const {
  const std::int64_t per_matrix = parts_.rows * parts_.columns;
  const std::int64_t i = index % per_matrix;
  return {index / per_matrix,
          part_of(whole_.rows, parts_.rows, shares_panels_ ? i % parts_.rows : i / parts_.columns),
          part_of(whole_.columns, parts_.columns,
                  shares_panels_ ? i / parts_.rows : i % parts_.columns)};
}

}  // namespace tensorkiln::cpu
