#include "ir/layout.h"

#include <limits>

namespace tensorkiln {

AxisOrder channels_last(int rank) {
  AxisOrder order = row_major(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

AxisOrder order_of(const Shape& shape, const Shape& strides) {
  // Axes that do not move through memory keep their places; the rest are sorted into the others.
  Ints places;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1 && strides[axis] != 0) places.push_back(axis);
  }
  Ints sorted = places;
  std::stable_sort(sorted.begin(), sorted.end(), [&](std::int64_t a, std::int64_t b) {
    return strides[a].bounds().max > strides[b].bounds().max;
  });
  AxisOrder order = iota(0, std::ssize(shape));
  for (std::size_t i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

Shape dense_strides(const Shape& shape, const AxisOrder& order) {
  Shape strides(shape.size());
  Dim stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride = stride * shape[*axis];
  }
  return strides;
}

Ints dense_strides(const Ints& sizes) {
  return static_sizes(dense_strides(to_shape(sizes), iota(0, std::ssize(sizes))));
}

bool is_dense(const Shape& shape, const Shape& strides, const AxisOrder& order) {
  const Dim elements = product(shape);
  return elements == 0 || elements == 1 || joint_stride(shape, strides, order) == Dim(1);
}

bool is_dense(const Ints& sizes, const Ints& strides) {
  std::int64_t expected = 1;
  for (auto axis = std::ssize(sizes) - 1; axis >= 0; --axis) {
    if (sizes[axis] != 1 && strides[axis] != expected) return contains(sizes, 0);
    expected *= sizes[axis];
  }
  return true;
}

std::optional<Dim> joint_stride(const Shape& shape, const Shape& strides, const Ints& axes) {
  const Loops loops = coalesce(shape, {strides}, axes);
  return loops.sizes.size() == 1 ? std::optional(loops.strides[0][0]) : std::nullopt;
}

Loops coalesce(const Shape& shape, const std::vector<Shape>& strides, const Ints& axes) {
  Loops loops{{}, std::vector<Shape>(strides.size())};
  for (const std::int64_t axis : axes) {
    if (shape[axis] == 1) continue;
    bool continues = !loops.sizes.empty();
    for (std::size_t i = 0; continues && i < strides.size(); ++i) {
      continues = loops.strides[i].back() == strides[i][axis] * shape[axis];
    }
    if (!continues) {
      loops.sizes.emplace_back(1);
      for (Shape& taken : loops.strides) taken.emplace_back();
    }
    loops.sizes.back() = loops.sizes.back() * shape[axis];
    for (std::size_t i = 0; i < strides.size(); ++i) loops.strides[i].back() = strides[i][axis];
  }
  if (loops.sizes.empty()) return {{1}, std::vector<Shape>(strides.size(), Shape{0})};
  return loops;
}

}  // namespace tensorkiln
