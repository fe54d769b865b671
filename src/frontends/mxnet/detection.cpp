#include "frontends/common/indexing.h"
#include "frontends/mxnet/shapes.h"
#include "ops/lines.h"
#include "ops/movement.h"
#include "ops/suppress.h"

namespace tensorkiln::frontends::mxnet {
namespace {

using ops::Fn;

/// Boxes as two pairs along the last axis: their corners, or their centres and sizes.
struct Pairs {
  Value first;
  Value second;
};

Pairs split_boxes(Builder& b, Value boxes) {
  TK_SUPPORTED(b.size(boxes, -1) == 4, "a box has 4 coordinates; got {}", b.type(boxes).text());
  return {b.slice(boxes, -1, 0, 2), b.slice(boxes, -1, 2, 2)};
}

Value join(Builder& b, const Pairs& boxes) { return b.concat({boxes.first, boxes.second}, -1); }

Pairs to_corners(Builder& b, const Pairs& centred) {
  const Value half = b.mul(centred.second, 0.5);
  return {b.sub(centred.first, half), b.add(centred.first, half)};
}

Pairs to_centres(Builder& b, const Pairs& corners) {
  return {b.mul(b.add(corners.first, corners.second), 0.5), b.sub(corners.second, corners.first)};
}

Value vector_of(Builder& b, const std::vector<double>& numbers, DType dtype) {
  const Tensor tensor = Tensor::empty(DType::float64, {std::ssize(numbers)});
  std::copy(numbers.begin(), numbers.end(), tensor.as<double>());
  return b.constant(tensor.dense(dtype));
}

/// The corners of the boxes that `offsets` describe relative to anchors, given by their centres.
Value decode(Builder& b, Value offsets, const Pairs& anchors, const std::vector<double>& deviations,
             double most_log_scale) {
  TK_SUPPORTED(deviations.size() == 4, "it needs 4 variances");
  Pairs moves = split_boxes(b, b.mul(offsets, vector_of(b, deviations, b.dtype(offsets))));
  if (most_log_scale > 0) moves.second = b.min(moves.second, most_log_scale);
  return join(b, to_corners(b, {b.add(b.mul(moves.first, anchors.second), anchors.first),
                                b.mul(b.apply(Fn::exp, {moves.second}), anchors.second)}));
}

Value decode_boxes(Builder& b, Call& call) {
  const Value offsets = call.input(0);
  Pairs anchors = split_boxes(b, assume_sizes(b, call.operand(1), b.shape(offsets)));
  if (call.choice("format", {"center", "corner"}) == "corner") anchors = to_centres(b, anchors);
  const auto deviation = [&](std::int64_t i) { return call.number(fmt::format("std{}", i), 1); };
  return decode(b, offsets, anchors, map(iota(0, 4), deviation), call.number("clip", -1));
}

Value column(Builder& b, Value rows, std::int64_t index) {
  return b.squeeze(b.slice(rows, 2, index, 1), {2});
}

/// Rows [B, N, K] by their places [B, M].
Value pick_rows(Builder& b, Value rows, Value places) {
  const Shape shape{b.size(rows, 0), b.size(places, 1), b.size(rows, 2)};
  return take_along(b, rows, 1, b.broadcast(b.unsqueeze(places, 2), shape), Negative::is_error);
}

/// Of each row of [B, N, K], whether it is a detection at all.
Value is_detection(Builder& b, Call& call, Value rows) {
  const Value scored =
      b.less(call.number("valid_thresh", 0), column(b, rows, call.integer("score_index", 1)));
  const std::int64_t id = call.integer("id_index", -1);
  const auto background = static_cast<double>(call.integer("background_id", -1));
  if (id < 0) return scored;
  return b.apply(Fn::bit_and, {scored, logical_not(b, b.equal(column(b, rows, id), background))});
}

/// A box whose first coordinate is negative keeps its format, as MXNet takes it for padding.
Value change_format(Builder& b, Value rows, std::int64_t start, bool is_centred) {
  const Value boxes = b.slice(rows, 2, start, 4);
  const Value changed = join(b, (is_centred ? to_corners : to_centres)(b, split_boxes(b, boxes)));
  const Value is_padding = b.less(b.slice(boxes, 2, 0, 1), 0.0);
  return replace_slice(b, rows, b.select(is_padding, boxes, changed), 2, start, 1);
}

/// The rows that are kept come first, best first, and -1 fills the rest.
Value suppress_boxes(Builder& b, Call& call) {
  const Value x = call.input(0);
  const Shape shape = b.shape(x);
  TK_SUPPORTED(shape.size() >= 2, "it needs at least 2 axes; got {}", b.type(x).text());
  const Dim total = b.size(x, -2);
  Value rows = b.reshape(x, {product(Shape(shape.begin(), shape.end() - 2)), total, shape.back()});

  const Value keys =
      b.select(is_detection(b, call, rows), column(b, rows, call.integer("score_index", 1)),
               -std::numeric_limits<double>::infinity());
  const std::int64_t most = call.integer("topk", -1);
  const Dim count = most < 0 ? total : min(total, most);
  rows = pick_rows(b, rows, b.slice(b.emit(ops::Sort{1, true}, {keys}), 1, 0, count));

  const std::int64_t start = call.integer("coord_start", 2);
  const bool is_centred = call.choice("in_format", {"corner", "center"}) == "center";
  Value boxes = b.slice(rows, 2, start, 4);
  if (is_centred) boxes = join(b, to_corners(b, split_boxes(b, boxes)));
  const std::int64_t id = call.integer("id_index", -1);
  Value groups = b.scalar(0, DType::int64);
  if (!call.flag("force_suppress", false) && id >= 0) {
    // A class may be negative, and a group may not.
    groups = b.add(b.cast(column(b, rows, id), DType::int64), 0x1p31);
  }
  groups = b.select(is_detection(b, call, rows), groups, -1.0);
  const auto threshold = static_cast<float>(call.number("overlap_thresh", 0.5));
  const Value kept = b.emit(ops::Suppress{}, {boxes, groups, b.scalar(threshold, DType::float64)});

  if (is_centred != (call.choice("out_format", {"corner", "center"}) == "center")) {
    rows = change_format(b, rows, start, is_centred);
  }
  rows =
      pick_rows(b, b.select(b.unsqueeze(kept, 2), rows, -1.0), b.emit(ops::Sort{1, true}, {kept}));
  return b.reshape(b.emit(ops::Pad{{0, 0, 0}, {0, total - count, 0}, -1}, {rows}), shape);
}

std::vector<double> numbers_or(Call& call, std::string_view name, std::vector<double> absent) {
  std::vector<double> numbers = call.numbers(name);
  return numbers.empty() ? std::move(absent) : std::move(numbers);
}

Value make_anchors(Builder& b, Call& call) {
  const Value x = call.input(0);
  expect_rank(b, x, 4);
  const DType dtype = b.dtype(x);
  const std::vector<double> sizes = numbers_or(call, "sizes", {1});
  const std::vector<double> ratios = numbers_or(call, "ratios", {1});
  const std::vector<double> steps = numbers_or(call, "steps", {-1, -1});
  const std::vector<double> offsets = numbers_or(call, "offsets", {0.5, 0.5});
  TK_SUPPORTED(steps.size() == 2 && offsets.size() == 2, "'steps' and 'offsets' must be pairs");

  // Each size has the first ratio, and each other ratio the first size.
  std::array<std::vector<double>, 2> extents;
  for (std::size_t i = 0; i + 1 < sizes.size() + ratios.size(); ++i) {
    const double size = sizes[i < sizes.size() ? i : 0];
    const double root = std::sqrt(ratios[i < sizes.size() ? 0 : i + 1 - sizes.size()]);
    extents[0].push_back(size / root);
    extents[1].push_back(size * root);
  }
  const Shape shape{b.size(x, 2), b.size(x, 3), std::ssize(extents[0]), 1};
  const auto length = [&](int axis) { return b.cast(size_value(b, shape[axis]), dtype); };
  Values corners(4);
  for (const int axis : {0, 1}) {
    const Value cells = b.add(b.cast(counting(b, shape[axis]), dtype), offsets[axis]);
    const bool has_steps = steps[0] > 0 && steps[1] > 0;
    const Value centres =
        along(b, has_steps ? b.mul(cells, steps[axis]) : b.div(cells, length(axis)), axis, 4);
    Value extent = along(b, vector_of(b, extents[axis], dtype), 2, 4);
    if (axis == 1) extent = b.div(b.mul(extent, length(0)), length(1));
    const Pairs ends = to_corners(b, {centres, extent});
    corners[1 - axis] = b.broadcast(ends.first, shape);
    corners[3 - axis] = b.broadcast(ends.second, shape);
  }
  const Value anchors = b.reshape(b.concat(corners, 3), {1, product(shape), 4});
  return call.flag("clip", false) ? clamp(b, anchors, 0.0, 1.0) : anchors;
}

const AtLoad kConverters([] {
  define({"_contrib_box_nms", "_contrib_box_non_maximum_suppression"}, suppress_boxes);
  define({"_contrib_box_decode"}, decode_boxes);
  define({"_contrib_MultiBoxPrior"}, make_anchors);
});

}  // namespace
}  // namespace tensorkiln::frontends::mxnet
