#include "frontends/common/blocks.h"
#include "frontends/common/tiling.h"
#include "frontends/mxnet/shapes.h"

namespace tensorkiln::frontends::mxnet {
namespace {

/// The special values of Reshape's `shape`.
enum Code : std::int8_t { kCopy = 0, kInfer = -1, kCopyRest = -2, kMerge = -3, kSplit = -4 };

/// Gives `shape` the size at `place` that makes it hold the elements of `whole`.
void infer_size(Shape& shape, std::size_t place, Shape whole) {
  Dim rest = 1;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (i == place) continue;
    // Equal factors cancel, which division cannot do for every symbolic size.
    const auto same = std::find(whole.begin(), whole.end(), shape[i]);
    if (same == whole.end()) {
      rest = rest * shape[i];
    } else {
      whole.erase(same);
    }
  }
  shape[place] = floor_div(product(whole), rest);
}

Shape apply_codes(const Shape& from, const Ints& codes) {
  Shape to;
  std::optional<std::size_t> inferred;
  std::size_t cursor = 0;
  const auto next = [&] {
    TK_SUPPORTED(cursor < from.size(), "'shape' reads more axes than its input's {}", from.size());
    return from[cursor++];
  };
  for (std::size_t i = 0; i < codes.size(); ++i) {
    if (codes[i] == kCopy) {
      to.push_back(next());
    } else if (codes[i] == kCopyRest) {
      while (cursor < from.size()) to.push_back(next());
    } else if (codes[i] == kMerge) {
      const Dim first = next();
      to.push_back(first * next());
    } else if (codes[i] == kSplit) {
      TK_SUPPORTED(i + 2 < codes.size(), "in 'shape', two sizes must follow -4");
      Shape parts{codes[i + 1], codes[i + 2]};
      const Dim whole = next();
      if (contains(parts, Dim(kInfer))) infer_size(parts, parts[0] == kInfer ? 0 : 1, {whole});
      to.insert(to.end(), parts.begin(), parts.end());
      i += 2;
    } else {
      TK_SUPPORTED(codes[i] > 0 || (codes[i] == kInfer && !inferred),
                   "'shape' cannot have {} there", codes[i]);
      if (codes[i] == kInfer) inferred = to.size();
      to.emplace_back(codes[i]);
      ++cursor;
    }
  }
  if (inferred) infer_size(to, *inferred, from);
  return to;
}

Value reshape(Builder& b, Call& call) {
  const Value x = call.input(0);
  Ints codes = call.integers("shape");
  // In the older form it is 0 that is inferred.
  Ints target = call.integers("target_shape");
  std::replace(target.begin(), target.end(), std::int64_t{0}, std::int64_t{kInfer});
  if (call.flag("keep_highest", false) && !target.empty()) target[0] = kCopy;
  const bool reverses = call.flag("reverse", false) && !codes.empty();
  if (codes.empty()) codes = target;
  TK_SUPPORTED(!codes.empty() || call.symbol().numpy_shapes, "the attribute 'shape' is missing");
  const auto ordered = [&](auto list) {
    if (reverses) std::reverse(list.begin(), list.end());
    return list;
  };
  return checked_reshape(b, x, ordered(apply_codes(ordered(b.shape(x)), ordered(codes))));
}

Value reshape_like(Builder& b, Call& call) {
  const auto span = [&](const Shape& shape, const std::string& side) {
    const std::int64_t rank = std::ssize(shape);
    const auto wrap = [&](std::int64_t axis) { return axis < 0 ? axis + rank : axis; };
    const std::int64_t begin = wrap(call.integer(side + "_begin", 0));
    const std::int64_t end = wrap(call.integer(side + "_end", rank));
    TK_SUPPORTED(0 <= begin && begin <= end && end <= rank, "its range of axes does not fit '{}'",
                 side);
    return std::pair(shape.begin() + begin, shape.begin() + end);
  };
  const Value x = call.input(0);
  Shape shape = b.shape(x);
  const auto replaced = span(shape, "lhs");
  const auto taken = span(b.shape(call.input(1)), "rhs");
  shape.insert(shape.erase(replaced.first, replaced.second), taken.first, taken.second);
  return checked_reshape(b, x, shape);
}

Value transpose(Builder& b, Call& call) {
  const Value x = call.input(0);
  Ints axes = call.integers("axes");
  if (axes.empty()) axes = map(row_major(b.rank(x)), [](std::int64_t axis) { return -1 - axis; });
  return b.transpose(x, axes);
}

Value squeeze(Builder& b, Call& call) {
  const Value x = call.input(0);
  Ints axes = call.integers("axis");
  for (const std::int64_t axis : axes) {
    TK_SUPPORTED(b.size(x, axis) == 1, "axis {} has the size {}, not 1", axis, b.size(x, axis));
  }
  for (int axis = 0; axis < b.rank(x) && !call.has("axis"); ++axis) {
    const Dim& size = b.size(x, axis);
    TK_SUPPORTED(size.is_static() || size.bounds().min > 1,
                 "with no 'axis', the number of its result's axes depends on whether {} is 1",
                 size);
    if (size == 1) axes.push_back(axis);
  }
  return b.squeeze(x, axes);
}

Value broadcast_to(Builder& b, Call& call) {
  const Value x = call.input(0);
  Shape shape = to_shape(call.per_axis("shape", b.rank(x), 0));
  for (int axis = 0; axis < b.rank(x); ++axis) {
    if (shape[axis] == 0) shape[axis] = b.size(x, axis);
  }
  return b.broadcast(x, shape);
}

Value broadcast_axes(Builder& b, Call& call) {
  const Value x = call.input(0);
  const Ints axes = call.integers("axis");
  const Ints sizes = call.per_axis("size", axes.size(), 1);
  Shape shape = b.shape(x);
  for (std::size_t i = 0; i < axes.size(); ++i) shape[b.wrap_axis(x, axes[i])] = sizes[i];
  return b.broadcast(x, shape);
}

Value broadcast_like(Builder& b, Call& call) {
  const Value x = call.input(0);
  const Value like = call.input(1);
  const Ints own = call.integers("lhs_axes");
  const Ints other = call.integers("rhs_axes");
  TK_SUPPORTED(own.size() == other.size(), "'lhs_axes' and 'rhs_axes' must have one length");
  Shape shape = b.shape(own.empty() ? like : x);
  for (std::size_t i = 0; i < own.size(); ++i)
    shape[b.wrap_axis(x, own[i])] = b.size(like, other[i]);
  return b.broadcast(assume_sizes(b, x, shape), shape);
}

Value repeat(Builder& b, Call& call) {
  const Value x = call.has("axis") ? call.input(0) : as_vector(b, call.input(0));
  return repeat_elements(b, x, call.integer("axis", 0), call.integer("repeats"));
}

auto move_blocks(bool to_space) {
  return [to_space](Builder& b, Call& call) {
    const Value x = call.input(0);
    expect_rank(b, x, 4);
    const std::int64_t side = call.integer("block_size");
    TK_SUPPORTED(side > 0, "'block_size' must be positive; got {}", side);
    const auto reshape = [&](Value from, const Shape& to) { return checked_reshape(b, from, to); };
    return to_space ? depth_to_space(b, x, side, reshape) : space_to_depth(b, x, side, reshape);
  };
}

const AtLoad kConverters([] {
  define({"Reshape", "reshape"}, reshape);
  define({"reshape_like"}, reshape_like);
  define({"Flatten", "flatten"},
         [](Builder& b, Call& call) { return as_matrix(b, call.input(0), 1); });
  define({"transpose"}, transpose);
  define({"SwapAxis", "swapaxes"}, [](Builder& b, Call& call) {
    return b.swap_axes(call.input(0), call.integer("dim1", 0), call.integer("dim2", 0));
  });
  define({"expand_dims"},
         [](Builder& b, Call& call) { return b.unsqueeze(call.input(0), call.integer("axis")); });
  define({"squeeze"}, squeeze);
  define({"broadcast_to"}, broadcast_to);
  define({"broadcast_axis", "broadcast_axes"}, broadcast_axes);
  define({"broadcast_like"}, broadcast_like);
  define({"tile"}, [](Builder& b, Call& call) {
    return tile(b, call.input(0), to_shape(call.integers("reps")));
  });
  define({"repeat"}, repeat);
  define({"depth_to_space"}, move_blocks(true));
  define({"space_to_depth"}, move_blocks(false));
});

}  // namespace
}  // namespace tensorkiln::frontends::mxnet
