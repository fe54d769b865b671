#include "frontends/aten/call.h"
#include "frontends/common/indexing.h"
#include "ops/movement.h"

namespace tensorkiln::frontends::aten {
namespace {

/// An index that may count from the end.
Dim from_front(const Dim& index, const Dim& size) {
  return index + size * min(max(0 - index, 0), 1);
}

Dim slice_end(Call& call, std::string_view name, const Dim& size, const Dim& otherwise) {
  if (!call.has(name)) return otherwise;
  const Dim index = call.size(name);
  if (index.bounds().max < -size.bounds().max) return 0;
  return max(min(from_front(index, size), size), 0);
}

ops::Slice read_slice(Builder& b, Call& call, Value x) {
  const std::int64_t axis = b.wrap_axis(x, call.integer("dim"));
  const Dim& size = b.size(x, axis);
  const Dim start = slice_end(call, "start", size, 0);
  const Dim span = max(slice_end(call, "end", size, size) - start, 0);
  const std::int64_t step = call.integer("step");
  return {axis, start, ceil_div(span, step), step};
}

Value slice(Builder& b, Call& call) {
  const Value x = call.tensor("self");
  ops::Slice op = read_slice(b, call, x);
  // Lengths from data that PyTorch holds to be equal, as of x[1:] and x[:-1], need the same form.
  const Dim& count = call.result().shape[op.axis];
  const auto is_from_data = [&](std::int64_t id) { return b.graph().symbols[id].name[0] == '?'; };
  if (any_of(op.count.symbols(), is_from_data)) {
    b.assume_equal(op.count, count, "slices of one length, which depends on data");
    op.count = count;
  }
  return b.emit(op, {x});
}

Value take(Builder& b, Value x, std::int64_t axis, const Dim& index) {
  const Dim size = b.size(x, axis);
  const std::string need = fmt::format("the index {} to lie within the size {}", index, size);
  b.assume(index + size, need);
  b.assume(size - 1 - index, need);
  return b.squeeze(b.slice(x, axis, from_front(index, size), 1), {axis});
}

Value select(Builder& b, Call& call) {
  const Value x = call.tensor("self");
  const std::int64_t axis = b.wrap_axis(x, call.integer("dim"));
  if (!call.is_tensor("index")) return take(b, x, axis, call.size("index"));
  return frontends::take(b, x, axis, call.tensor("index"), Negative::counts_from_end);
}

Values split(Builder& b, Call& call) {
  call.ignore({"split_size", "split_sizes", "chunks"});
  const Value x = call.tensor("self");
  const std::int64_t axis = b.wrap_axis(x, call.integer("dim"));
  Dim start = 0;
  return map(call.results(), [&](const Type& piece) {
    const Dim& count = piece.shape[axis];
    return b.slice(x, axis, std::exchange(start, start + count), count);
  });
}

Values unbind(Builder& b, Call& call) {
  const Value x = call.tensor("self");
  const std::int64_t axis = call.integer("dim");
  return map(iota(0, b.size(x, axis).value()), [&](std::int64_t i) { return take(b, x, axis, i); });
}

Value scatter_slice(Builder& b, Call& call) {
  const Value x = call.tensor("self");
  const ops::Slice where = read_slice(b, call, x);
  return replace_slice(b, x, call.operand("src", b.dtype(x)), where.axis, where.start, where.step);
}

Value scatter_select(Builder& b, Call& call) {
  const Value x = call.tensor("self");
  const std::int64_t axis = b.wrap_axis(x, call.integer("dim"));
  const Value part = b.unsqueeze(call.operand("src", b.dtype(x)), axis);
  return replace_slice(b, x, part, axis, from_front(call.size("index"), b.size(x, axis)), 1);
}

Value concatenate(Builder& b, Call& call) {
  const Type& result = call.result();
  const std::int64_t axis = call.integer("dim");
  Values pieces;
  for (const Value piece : call.tensors("tensors")) {
    // PyTorch lets an empty vector join tensors of any rank.
    if (b.type(piece).elements() != 0) pieces.push_back(b.cast(piece, result.dtype));
  }
  return pieces.empty() ? b.full(result.shape, 0, result.dtype) : b.concat(pieces, axis);
}

/// The amounts come in pairs from the last axis backwards. A negative one crops.
Value pad(Builder& b, Call& call) {
  Value x = call.tensor("self");
  const Shape amounts = call.sizes("pad");
  ops::Pad op{Shape(b.rank(x), 0), Shape(b.rank(x), 0), call.number("value")};
  TK_SUPPORTED(is_float(b.dtype(x)) || std::abs(op.fill) < 0x1p53, "'value' must be below 2^53");
  Shape cropped(b.rank(x), 0);
  for (std::size_t i = 0; i + 1 < amounts.size(); i += 2) {
    const std::size_t axis = b.rank(x) - 1 - i / 2;
    op.before[axis] = max(amounts[i], 0);
    op.after[axis] = max(amounts[i + 1], 0);
    cropped[axis] = op.before[axis] - amounts[i];
  }
  if (!all_equal(op.before, 0) || !all_equal(op.after, 0)) x = b.emit(op, {x});
  for (int axis = 0; axis < b.rank(x); ++axis) {
    const Dim& size = call.result().shape[axis];
    if (cropped[axis] != 0 || size != b.size(x, axis)) x = b.slice(x, axis, cropped[axis], size);
  }
  return x;
}

const AtLoad kConverters([] {
  define({"slice.Tensor"}, slice);
  define({"select.int"}, select);
  define({"split", "split_with_sizes", "chunk"}, split);
  define({"unbind.int"}, unbind);
  define({"slice_scatter"}, scatter_slice);
  define({"select_scatter"}, scatter_select);
  define({"cat"}, concatenate);
  define({"constant_pad_nd"}, pad);
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
