#include "frontends/common/indexing.h"

#include "frontends/aten/data_sizes.h"

namespace tensorkiln::frontends::aten {
namespace {

Value embedding(Builder& b, Call& call) {
  call.ignore({"padding_idx", "scale_grad_by_freq", "sparse"});  // These only shape the gradient.
  return take(b, call.tensor("weight"), 0, call.tensor("indices"), Negative::is_error);
}

Value index_select(Builder& b, Call& call) {
  const Value x = call.with_axes("self");
  const std::int64_t axis = b.wrap_axis(x, call.integer("dim"));
  return b.reshape(take(b, x, axis, call.with_axes("index"), Negative::is_error),
                   call.result().shape);
}

Value gather(Builder& b, Call& call) {
  call.ignore({"sparse_grad"});
  const Value x = call.with_axes("self");
  const std::int64_t axis = b.wrap_axis(x, call.integer("dim"));
  const Value indices = call.with_axes("index");
  return b.reshape(take_along(b, x, axis, indices, Negative::is_error), call.result().shape);
}

Value reverse(Builder& b, Call& call) {
  const Value x = call.with_axes("self");
  const Ints axes = map(call.integers("dims"), [&](std::int64_t i) { return b.wrap_axis(x, i); });
  return b.reshape(flip(b, x, axes), call.result().shape);
}

Value roll(Builder& b, Call& call) {
  Value x = call.tensor("self");
  Ints axes = call.integers("dims");
  if (axes.empty()) {
    x = flattened(b, x);
    axes = {0};
  }
  const Shape shifts = call.sizes("shifts");
  std::map<std::int64_t, Dim> totals;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Dim& total = totals[b.wrap_axis(x, axes[i])];
    total = total + shifts.at(i);
  }
  std::map<std::int64_t, Value> places;
  for (const auto& [axis, shift] : totals) {
    const Dim size = b.size(x, axis);
    places[axis] = modulo(b, counting(b, size, 0 - shift), size_value(b, size));
  }
  return b.reshape(remap(b, x, places), call.result().shape);
}

/// The amounts come in pairs from the last axis backwards.
auto padded_by(Border border, std::string_view name) {
  return [=](Builder& b, Call& call) {
    const Value x = call.tensor("self");
    const Shape amounts = call.sizes(name);
    std::map<std::int64_t, Value> places;
    for (std::int64_t i = 0; i + 1 < std::ssize(amounts); i += 2) {
      if (amounts[i] == 0 && amounts[i + 1] == 0) continue;
      const std::int64_t axis = b.rank(x) - 1 - i / 2;
      places[axis] = padded_places(b, border, b.size(x, axis), amounts[i], amounts[i + 1]);
    }
    return remap(b, x, places);
  };
}

Value diagonal(Builder& b, Call& call) {
  const Value x = call.tensor("self");
  const std::int64_t rows = b.wrap_axis(x, call.integer("dim1"));
  const Diagonal where(b, x, rows, b.wrap_axis(x, call.integer("dim2")), call.size("offset"),
                       call.result().shape.back());
  return index(b, b.transpose(x, where.order), where.indices, Negative::is_error);
}

auto triangle(bool lower) {
  return [lower](Builder& b, Call& call) {
    const Value x = call.tensor("self");
    const Shape shape = b.shape(x);
    const Value limits = along(b, counting(b, shape.end()[-2], call.size("diagonal")), 0, 2);
    const Value columns = counting(b, shape.back());
    return lower ? b.select(b.less(limits, columns), 0.0, x)
                 : b.select(b.less(columns, limits), 0.0, x);
  };
}

const AtLoad kConverters([] {
  define({"embedding"}, embedding);
  define({"index_select"}, index_select);
  define({"gather"}, gather);
  define({"index.Tensor"}, [](Builder& b, Call& call) {
    const Value x = call.tensor("self");
    const std::vector<MaybeValue> indices = without_masks(
        b, x, call.optional_tensors("indices"), call.result().shape, /*may_broadcast=*/false);
    return index(b, x, indices, Negative::counts_from_end);
  });
  define({"take"}, [](Builder& b, Call& call) {
    return take(b, flattened(b, call.tensor("self")), 0, call.tensor("index"),
                Negative::counts_from_end);
  });
  define({"flip"}, reverse);
  define({"roll"}, roll);
  define({"reflection_pad1d", "reflection_pad2d", "reflection_pad3d"},
         padded_by(Border::reflect, "padding"));
  define({"replication_pad1d", "replication_pad2d", "replication_pad3d"},
         padded_by(Border::replicate, "padding"));
  define({"_pad_circular"}, padded_by(Border::circular, "pad"));
  define({"diagonal.default"}, diagonal);
  define({"tril"}, triangle(true));
  define({"triu"}, triangle(false));
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
