#pragma once

#include <functional>

#include "targets/cpu/loops/rows.h"

namespace tensorkiln::cpu {

struct Interval {
  std::int64_t begin;
  std::int64_t end;

  std::int64_t size() const { return end - begin; }
};

/// One of `parts` nearly equal parts of [0, total).
inline Interval part_of(std::int64_t total, std::int64_t parts, std::int64_t part) {
  return {total * part / parts, total * (part + 1) / parts};
}

/// Cuts the results of some products into tiles, which threads take one at a time.
/// Columns are counted in panels.
class Tiling {
 public:
  struct Tile {
    std::int64_t matrix;
    Interval rows;
    Interval panels;
  };

  /// Finds the tiles of at most `largest` that the threads finish soonest, given what one costs.
  /// Neighbours in the order share their rows, or with `shares_panels` their panels.
  Tiling(std::int64_t matrices, Extent whole, Extent largest, bool shares_panels, int threads,
         const std::function<double(Extent)>& cycles);

  std::int64_t count() const { return matrices_ * parts_.rows * parts_.columns; }
  std::int64_t most_rows() const { return (whole_.rows + parts_.rows - 1) / parts_.rows; }
  double tile_cycles() const { return tile_cycles_; }
  Tile operator[](std::int64_t index) const;

 private:
  std::int64_t matrices_;
  Extent whole_;
  Extent parts_;
  bool shares_panels_;
  double tile_cycles_ = 0;
};

}  // namespace tensorkiln::cpu
