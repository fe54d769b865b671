#include "frontends/common/patches.h"

#include "frontends/common/scattering.h"
#include "ops/movement.h"

namespace tensorkiln::frontends {
namespace {

using ops::Reduction;

/// The indices that take [taps..., windows...] from the spatial axes of a padded image.
std::vector<MaybeValue> tap_places(Builder& b, const ops::Window& window, const Shape& image) {
  const int rank = window.rank();
  const Shape windows = ops::spatial(window.slide(image));
  std::vector<MaybeValue> places(2);
  for (int i = 0; i < rank; ++i) {
    const Value taps = counting(b, window.size[i], 0, window.dilation[i]);
    const Value starts = counting(b, windows[i], 0, window.stride[i]);
    places.emplace_back(b.add(along(b, taps, i, 2 * rank), along(b, starts, rank + i, 2 * rank)));
  }
  return places;
}

Shape after_batch_and_channels(const Ints& amounts) {
  Shape shape{0, 0};
  shape.insert(shape.end(), amounts.begin(), amounts.end());
  return shape;
}

/// The places of a pool's taps along one axis, as [taps..., results...]. Those that fall outside
/// the input repeat one that is inside.
Value pool_places(Builder& b, const ops::Pool& pool, int axis, int rank, const Dim& size,
                  const Dim& results) {
  const auto by_result = [&](const Dim& first, const Dim& step) {
    return along(b, counting(b, results, first, step), rank + axis, 2 * rank);
  };
  if (!pool.adaptive.empty()) {
    const Value divisor = size_value(b, results);
    const Value taps = along(b, counting(b, ceil_div(size, results) + 1), axis, 2 * rank);
    return b.min(b.add(b.div(by_result(0, size), divisor), taps),
                 b.div(by_result(size - 1, size), divisor));
  }
  const ops::Window& window = pool.window;
  const Value dilation = size_value(b, window.dilation[axis]);
  const Value end = size_value(b, size - 1);
  const Value starts = by_result(-window.pad_before[axis], window.stride[axis]);
  const Value taps =
      along(b, counting(b, window.size[axis], 0, window.dilation[axis]), axis, 2 * rank);
  const Value first = modulo(b, starts, dilation);
  const Value last = b.sub(end, modulo(b, b.sub(end, starts), dilation));
  return b.max(clamp(b, b.add(starts, taps), first, last), 0.0);
}

}  // namespace

Value sliding_windows(Builder& b, Value x, std::int64_t axis, const Dim& size, const Dim& step) {
  axis = b.wrap_axis(x, axis);
  const Dim count = floor_div(b.size(x, axis) - size, step) + 1;
  if (size == step) {
    Shape shape = b.shape(x);
    shape[axis] = size;
    shape.insert(shape.begin() + axis, count);
    return b.reshape(b.slice(x, axis, 0, count * size), shape);
  }
  const Value places = b.add(b.unsqueeze(counting(b, count, 0, step), 1), counting(b, size));
  return take(b, x, axis, places, Negative::is_error);
}

Value image_to_columns(Builder& b, Value x, const ops::Window& window) {
  const Shape image = b.shape(x);
  if (window.is_padded()) {
    x = b.emit(ops::Pad{after_batch_and_channels(window.pad_before),
                        after_batch_and_channels(window.pad_after)},
               {x});
  }
  return b.reshape(
      index(b, x, tap_places(b, window, image), Negative::is_error),
      {image[0], image[1] * product(window.size), product(ops::spatial(window.slide(image)))});
}

Value columns_to_image(Builder& b, Value columns, const ops::Window& window, const Shape& sizes) {
  Shape image{b.size(columns, 0), floor_div(b.size(columns, 1), Dim(product(window.size)))};
  image.insert(image.end(), sizes.begin(), sizes.end());
  Shape patches = window.slide(image);
  patches.insert(patches.begin() + 2, window.size.begin(), window.size.end());
  Shape padded = image;
  for (int i = 0; i < window.rank(); ++i) {
    padded[i + 2] = sizes[i] + window.pad_before[i] + window.pad_after[i];
  }
  Value sums = put(b, b.full(padded, 0, b.dtype(columns)), tap_places(b, window, image),
                   b.reshape(columns, patches), ops::Update::add, Negative::is_error);
  for (int i = 0; i < window.rank(); ++i)
    sums = b.slice(sums, i + 2, window.pad_before[i], sizes[i]);
  return sums;
}

Value max_pool_indices(Builder& b, Value x, const ops::Pool& pool) {
  const int rank = b.rank(x) - 2;
  const Shape sizes = ops::spatial(b.shape(x));
  const Shape results = ops::spatial(pool.infer({{DType::float32, b.shape(x)}}).shape);
  std::vector<MaybeValue> places(2);
  Value numbers = size_value(b, 0);
  for (int i = 0; i < rank; ++i) {
    const Value along_axis = pool_places(b, pool, i, rank, sizes[i], results[i]);
    places.emplace_back(along_axis);
    numbers = b.add(b.mul(numbers, size_value(b, sizes[i])), along_axis);
  }
  const Ints taps = iota(2, 2 + rank);
  const Value elements = index(b, x, places, Negative::is_error);
  const Value wins = b.equal(elements, b.reduce(Reduction::max, elements, taps));
  // NaN gets a negative score, which falls as its number rises.
  const Value scores = b.select(is_nan(b, elements), b.sub(-1.0, numbers),
                                b.select(wins, numbers, size_value(b, product(sizes))));
  const Value best = b.reduce(Reduction::min, scores, taps, false);
  return b.max(best, b.sub(-1.0, best));
}

}  // namespace tensorkiln::frontends
