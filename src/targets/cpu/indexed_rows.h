#pragma once

// What gathering and scattering share: the walk over rows of places that indices give.

#include <mutex>
#include <span>

#include "ops/gather.h"
#include "targets/cpu/kernel.h"
#include "targets/cpu/loop_nest.h"

namespace tensorkiln::cpu {

/// Pairs each element of `plain`, which is walked in `order`, with the one of `indexed` that the
/// indices choose. Offsets are in elements.
class IndexedRows {
 public:
  IndexedRows(const ops::Gather& places, const Operand& indexed, std::span<const Operand> indices,
              const Operand& plain, const AxisOrder& order);

  std::int64_t rows() const { return rows_.iterations(); }
  std::int64_t row_size() const { return row_.size; }

  /// Calls `pair(plain, indexed)` with the offsets of each pair of a row, or where both lie
  /// consecutively, `stretch(plain, indexed, count)`. False if an index is out of range.
  template <class Pair, class Stretch>
  bool visit(const Memory& memory, std::int64_t row, Pair pair, Stretch stretch) {
    std::int64_t start = rows_.offset(kIndexed, row);
    for (const Axis& axis : by_row_) {
      if (!add_places(axis, memory, row, 0, {&start, 1})) return false;
    }
    const std::int64_t plain = rows_.offset(kPlain, row);
    const std::int64_t indexed_step = row_.strides[kIndexed];
    const std::int64_t plain_step = row_.strides[kPlain];
    if (by_element_.empty() && indexed_step == 1 && plain_step == 1) {
      stretch(plain, start, row_.size);
      return true;
    }
    std::array<std::int64_t, 256> offsets;
    for (std::int64_t first = 0; first < row_.size; first += std::ssize(offsets)) {
      const std::int64_t count = std::min(std::ssize(offsets), row_.size - first);
      for (std::int64_t i = 0; i < count; ++i) offsets[i] = start + (first + i) * indexed_step;
      for (const Axis& axis : by_element_) {
        if (!add_places(axis, memory, row, first, std::span(offsets).first(count))) return false;
      }
      for (std::int64_t i = 0; i < count; ++i) pair(plain + (first + i) * plain_step, offsets[i]);
    }
    return true;
  }

  /// Throws InputError if a visit since the last call met an index out of range.
  void report_fault();

 private:
  // The tensors of the loop nest.
  static constexpr std::size_t kPlain = 0;
  static constexpr std::size_t kIndexed = 1;
  static constexpr std::size_t kFirstIndex = 2;

  struct Axis {
    Address indices;
    std::size_t tensor;
    std::int64_t size;
    std::int64_t stride;
  };

  /// Adds to each offset what its index stands for.
  bool add_places(const Axis& axis, const Memory& memory, std::int64_t row, std::int64_t first,
                  std::span<std::int64_t> offsets);

  LoopNest rows_;
  LoopNest::Loop row_;
  bool wraps_;
  std::vector<Axis> by_row_;
  std::vector<Axis> by_element_;
  std::mutex fault_mutex_;
  /// An index and the size that it missed. Threads must not throw, so it waits here.
  std::optional<std::pair<std::int64_t, std::int64_t>> fault_;
};

}  // namespace tensorkiln::cpu
