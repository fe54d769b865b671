#include "targets/cpu/indexed_rows.h"

#include <utility>

namespace tensorkiln::cpu {
namespace {

Loops loops_of(const ops::Gather& places, const Operand& indexed, std::span<const Operand> indices,
               const Operand& plain, const AxisOrder& order) {
  std::vector<Shape> strides{plain.strides, places.walk(indexed.shape, indexed.strides)};
  for (const Operand& index : indices) {
    strides.push_back(broadcast_strides(index.shape, index.strides, plain.shape));
  }
  return coalesce(plain.shape, strides, order);
}

}  // namespace

IndexedRows::IndexedRows(const ops::Gather& places, const Operand& indexed,
                         std::span<const Operand> indices, const Operand& plain,
                         const AxisOrder& order)
    : rows_(loops_of(places, indexed, indices, plain, order)),
      row_(rows_.take_innermost()),
      wraps_(places.wraps) {
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const std::size_t tensor = kFirstIndex + i;
    const std::int64_t axis = places.axes[i];
    (row_.strides[tensor] == 0 ? by_row_ : by_element_)
        .push_back({Address(indices[i]), tensor, indexed.shape[axis].value(),
                    indexed.strides[axis].value()});
  }
}

void IndexedRows::report_fault() {
  const auto fault = std::exchange(fault_, std::nullopt);
  TK_REQUIRE(InputError, !fault, "{}", ops::describe_bad_index(fault->first, fault->second));
}

bool IndexedRows::add_places(const Axis& axis, const Memory& memory, std::int64_t row,
                             std::int64_t first, std::span<std::int64_t> offsets) {
  const std::int64_t step = row_.strides[axis.tensor];
  const auto* index = reinterpret_cast<const std::int64_t*>(memory.at(axis.indices)) +
                      rows_.offset(axis.tensor, row) + first * step;
  for (std::int64_t& offset : offsets) {
    const std::int64_t place = ops::place_of(*index, axis.size, wraps_);
    if (place < 0) {
      const std::lock_guard lock(fault_mutex_);
      fault_ = {*index, axis.size};
      return false;
    }
    offset += place * axis.stride;
    index += step;
  }
  return true;
}

}  // namespace tensorkiln::cpu
