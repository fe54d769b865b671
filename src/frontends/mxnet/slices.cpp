#include "frontends/common/indexing.h"
#include "frontends/mxnet/shapes.h"
#include "ops/movement.h"

namespace tensorkiln::frontends::mxnet {
namespace {

using Bound = std::optional<std::int64_t>;

/// Python's `x[begin:end:step]` along one axis.
Value slice_range(Builder& b, Value x, std::int64_t axis, Bound begin, Bound end,
                  std::int64_t step) {
  TK_SUPPORTED(step != 0, "a step cannot be 0");
  if (!begin && !end && step == 1) return x;
  axis = b.wrap_axis(x, axis);
  if (step < 0) {
    const auto mirror = [](Bound bound) { return bound ? Bound(-1 - *bound) : bound; };
    return slice_range(b, flip(b, x, {axis}), axis, mirror(begin), mirror(end), -step);
  }
  const Dim size = b.size(x, axis);
  const auto place = [&](std::int64_t bound) {
    return bound < 0 ? max(size + bound, 0) : min(size, bound);
  };
  const Dim first = begin ? place(*begin) : 0;
  const Dim count = ceil_div(max((end ? place(*end) : size) - first, 0), step);
  return b.slice(x, axis, first, count, step);
}

Value slice(Builder& b, Call& call) {
  Value x = call.input(0);
  const MaybeInts begin = call.optional_integers("begin");
  const MaybeInts end = call.optional_integers("end");
  MaybeInts step = call.optional_integers("step");
  if (step.empty()) step.resize(begin.size());
  TK_SUPPORTED(end.size() == begin.size() && step.size() == begin.size(),
               "'begin', 'end' and 'step' must have one length");
  for (std::int64_t i = 0; i < std::ssize(begin); ++i) {
    x = slice_range(b, x, i, begin[i], end[i], step[i].value_or(1));
  }
  return x;
}

Value slice_axis(Builder& b, Call& call) {
  Bound end = call.has("end") ? Bound(call.integer("end")) : std::nullopt;
  return slice_range(b, call.input(0), call.integer("axis"), call.integer("begin"), end, 1);
}

Value slice_like(Builder& b, Call& call) {
  Value x = call.input(0);
  const Value like = call.input(1);
  Ints axes = call.integers("axes");
  if (axes.empty()) axes = row_major(b.rank(x));
  for (const std::int64_t axis : axes) {
    x = checked_slice(b, x, axis, 0, b.size(like, b.wrap_axis(x, axis)));
  }
  return x;
}

Values split_at(Builder& b, Call& call, const Shape& edges) {
  const Value x = call.input(0);
  const std::int64_t axis = call.integer("axis", 1);
  const bool squeezes = call.flag("squeeze_axis", false);
  return map(iota(1, std::ssize(edges)), [&](std::int64_t i) {
    const Value piece = checked_slice(b, x, axis, edges[i - 1], edges[i] - edges[i - 1]);
    TK_SUPPORTED(!squeezes || b.size(piece, axis).opt() == 1,
                 "'squeeze_axis' needs pieces of size 1");
    if (squeezes) b.assume_equal(b.size(piece, axis), 1, "pieces of size 1");
    return squeezes ? b.squeeze(piece, {axis}) : piece;
  });
}

Values split_evenly(Builder& b, Call& call, std::int64_t count) {
  constexpr std::int64_t kMostPieces = 1 << 16;
  const Dim size = b.size(call.input(0), call.integer("axis", 1));
  TK_SUPPORTED(count > 0 && count <= kMostPieces && size.opt() % count == 0,
               "an axis of size {} does not split into {} pieces", size, count);
  const Dim piece = floor_div(size, count);
  b.assume_equal(piece * count, size, fmt::format("{} to divide {}", count, size));
  return split_at(b, call, map(iota(0, count + 1), [&](std::int64_t i) { return piece * i; }));
}

Values split(Builder& b, Call& call) {
  Shape edges = to_shape(call.integers("indices"));
  if (const std::int64_t count = call.integer("sections", 0); count > 0)
    return split_evenly(b, call, count);
  edges.push_back(b.size(call.input(0), call.integer("axis", 1)));
  TK_SUPPORTED(edges.size() > 1, "it needs 'indices' or 'sections'");
  return split_at(b, call, edges);
}

Value concatenate(Builder& b, Values pieces, std::int64_t axis) {
  Shape shape = b.shape(pieces[0]);
  shape[b.wrap_axis(pieces[0], axis)] = 0;
  for (Value& piece : pieces) piece = assume_sizes(b, piece, shape);
  return b.concat(pieces, axis);
}

Value pad(Builder& b, Call& call) {
  const Value x = call.input(0);
  const Ints widths = call.per_axis("pad_width", 2 * static_cast<std::size_t>(b.rank(x)), 0);
  const std::string mode = call.choice("mode", {"constant", "edge", "reflect"});
  ops::Pad constant{{}, {}, call.number("constant_value", 0)};
  std::map<std::int64_t, Value> places;
  for (std::int64_t axis = 0; axis < b.rank(x); ++axis) {
    const std::int64_t before = widths[2 * axis];
    const std::int64_t after = widths[2 * axis + 1];
    constant.before.emplace_back(before);
    constant.after.emplace_back(after);
    if (mode == "constant" || (before == 0 && after == 0)) continue;
    const Border border = mode == "edge" ? Border::replicate : Border::reflect;
    places[axis] = padded_places(b, border, b.size(x, axis), before, after);
  }
  return mode == "constant" ? b.emit(constant, {x}) : remap(b, x, places);
}

const AtLoad kConverters([] {
  define({"slice", "crop"}, slice);
  define({"slice_axis"}, slice_axis);
  define({"slice_like"}, slice_like);
  define({"SliceChannel", "split"},
         [](Builder& b, Call& call) { return split_evenly(b, call, call.integer("num_outputs")); });
  define({"_split_v2"}, split);
  define({"Concat", "concat", "_rnn_param_concat"}, [](Builder& b, Call& call) {
    call.ignore({"num_args"});
    return concatenate(b, call.operands(), call.integer("dim", 1));
  });
  define({"stack"}, [](Builder& b, Call& call) {
    call.ignore({"num_args"});
    const std::int64_t axis = call.integer("axis", 0);
    const Values pieces = with_one_shape(b, call.operands());
    return b.concat(map(pieces, [&](Value x) { return b.unsqueeze(x, axis); }), axis);
  });
  define({"Pad", "pad"}, pad);
  define({"reverse", "flip"}, [](Builder& b, Call& call) {
    const Value x = call.input(0);
    return flip(
        b, x, map(call.integers("axis"), [&](std::int64_t axis) { return b.wrap_axis(x, axis); }));
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::mxnet
