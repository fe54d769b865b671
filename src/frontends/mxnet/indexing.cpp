#include "frontends/common/indexing.h"

#include "frontends/mxnet/shapes.h"

namespace tensorkiln::frontends::mxnet {
namespace {

/// Brings indices into an axis of that size. With "raise", one beyond it stays an error.
Value confine(Builder& b, Value indices, const Dim& size, std::string_view mode) {
  if (mode == "clip") return clamp(b, indices, 0.0, size_value(b, size - 1));
  return mode == "wrap" ? modulo(b, indices, size_value(b, size)) : indices;
}

Value take_slices(Builder& b, Call& call) {
  const Value x = call.input(0);
  const std::int64_t axis = b.wrap_axis(x, call.integer("axis", 0));
  const std::string mode = call.choice("mode", {"clip", "wrap", "raise"});
  return take(b, x, axis, confine(b, call.indices(1), b.size(x, axis), mode),
              Negative::counts_from_end);
}

Value embed(Builder& b, Call& call) {
  call.ignore({"sparse_grad", "deterministic", "dtype"});  // The weight has that type.
  const Value indices = call.indices(0);
  call.set_result_type(call.stored_type(1));
  const Value table = call.input(1);
  expect_shape(b, table, "weight", {call.integer("input_dim"), call.integer("output_dim")});
  return take(b, table, 0, confine(b, indices, b.size(table, 0), "clip"), Negative::is_error);
}

Value pick_along(Builder& b, Call& call, std::int64_t axis, bool keeps_axis,
                 std::string_view mode) {
  const Value x = call.input(0);
  axis = b.wrap_axis(x, axis);
  Shape shape = b.shape(x);
  shape[axis] = 1;
  const Value places =
      confine(b, checked_reshape(b, call.indices(1), shape), b.size(x, axis), mode);
  const Value picked = take_along(b, x, axis, places, Negative::is_error);
  return keeps_axis ? picked : b.squeeze(picked, {axis});
}

Value one_hot(Builder& b, Call& call) {
  const Value indices = b.unsqueeze(call.indices(0), -1);
  const DType dtype = call.set_result_type(call.dtype("dtype", DType::float32));
  return b.select(b.equal(indices, counting(b, call.integer("depth"))),
                  b.scalar(call.number("on_value", 1), dtype), call.number("off_value", 0));
}

Value gather_points(Builder& b, Call& call) {
  const Value x = call.input(0);
  const Value points = call.indices(1);
  const Dim axes = b.size(points, 0);
  TK_SUPPORTED(axes.is_static() && axes.value() >= 1 && axes.value() <= b.rank(x),
               "its indices must have a row for each of some axes of its data");
  const auto coordinate = [&](std::int64_t axis) {
    return MaybeValue(b.squeeze(b.slice(points, 0, axis, 1), {0}));
  };
  return index(b, x, map(iota(0, axes.value()), coordinate), Negative::counts_from_end);
}

/// A batch of sequences, with time and batch as its first two axes in either order.
struct Sequences {
  Sequences(Builder& b, Call& call) : x(call.input(0)), time(call.integer("axis", 0)) {
    TK_SUPPORTED(b.rank(x) >= 2 && (time == 0 || time == 1),
                 "'axis' must be 0 or 1, of at least 2 axes");
    steps = along(b, counting(b, b.size(x, time)), time, b.rank(x));
    const Shape batch{b.size(x, 1 - time)};
    const Value given = call.flag("use_sequence_length", false)
                            ? with_one_shape(b, {counting(b, batch[0]), call.indices(1)})[1]
                            : b.broadcast(size_value(b, b.size(x, time)), batch);
    lengths = along(b, given, 1 - time, b.rank(x));
  }

  /// `places` broadcasts along the axes after the first two.
  Value read(Builder& b, Value places) const {
    Shape shape = b.shape(x);
    shape[time] = b.size(places, time);
    return take_along(b, x, time, b.broadcast(places, shape), Negative::is_error);
  }

  Value x;
  std::int64_t time;
  Value steps;
  Value lengths;
};

const AtLoad kConverters([] {
  define({"take"}, take_slices);
  define({"Embedding", "_contrib_SparseEmbedding"}, embed);
  define({"pick"}, [](Builder& b, Call& call) {
    TK_SUPPORTED(!call.is_none("axis"), "it needs an 'axis'");
    return pick_along(b, call, call.integer("axis", -1), call.flag("keepdims", false),
                      call.choice("mode", {"clip", "wrap"}));
  });
  define({"batch_take"},
         [](Builder& b, Call& call) { return pick_along(b, call, -1, false, "clip"); });
  define({"one_hot"}, one_hot);
  define({"gather_nd"}, gather_points);
  define({"SequenceMask"}, [](Builder& b, Call& call) {
    const Sequences all(b, call);
    return b.select(b.less(all.steps, all.lengths), all.x, call.number("value", 0));
  });
  define({"SequenceLast"}, [](Builder& b, Call& call) {
    const Sequences all(b, call);
    return b.squeeze(all.read(b, b.sub(all.lengths, 1.0)), {all.time});
  });
  define({"SequenceReverse"}, [](Builder& b, Call& call) {
    const Sequences all(b, call);
    const Value mirrored = b.sub(b.sub(all.lengths, 1.0), all.steps);
    return all.read(b, b.select(b.less(all.steps, all.lengths), mirrored, all.steps));
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::mxnet
