// Operators whose result has a size that depends on data. The result's type already names it.

#include "frontends/aten/data_sizes.h"

#include "frontends/common/control.h"
#include "frontends/common/scattering.h"
#include "frontends/common/selection.h"
#include "ops/lines.h"

namespace tensorkiln::frontends::aten {
namespace {

bool is_mask(const Builder& b, const MaybeValue& index) {
  return index && (b.dtype(*index) == DType::boolean || b.dtype(*index) == DType::uint8);
}

Value nonzero(Builder& b, Call& call) {
  const Shape& shape = call.result().shape;
  const Values columns = coordinates_of_true(b, call.tensor("self"), shape[0]);
  if (columns.empty()) return b.full(shape, 0, DType::int64);
  return b.concat(map(columns, [&](Value column) { return b.unsqueeze(column, 1); }), 1);
}

Value masked_select(Builder& b, Call& call) {
  const Value x = call.tensor("self");
  const Value mask = call.tensor("mask");
  const Shape shape = ops::broadcast_shapes(b.shape(x), b.shape(mask));
  const Value places = places_of_true(b, b.broadcast(mask, shape), call.result().shape[0]);
  return take(b, b.reshape(b.broadcast(x, shape), {product(shape)}), 0, places, Negative::is_error);
}

Converter unique(UniqueOrder usual) {
  return [usual](Builder& b, Call& call) {
    call.ignore({"sorted", "return_inverse", "return_counts"});  // PyTorch always sorts.
    const UniqueOrder order =
        call.has("consecutive") && call.flag("consecutive") ? UniqueOrder::consecutive : usual;
    const bool has_axis = call.has("dim");
    Value x = call.tensor("self");
    if (!has_axis) x = b.reshape(x, {b.type(x).elements()});
    const std::int64_t axis = has_axis ? b.wrap_axis(x, call.integer("dim")) : 0;
    Ints axes = row_major(b.rank(x));
    std::rotate(axes.begin(), axes.begin() + axis, axes.begin() + axis + 1);
    const Types& types = call.results();
    const Unique found = find_unique(b, b.transpose(x, axes), order, types[0].shape[axis]);
    Values results{take(b, x, axis, found.first, Negative::is_error), found.inverse, found.counts};
    results.resize(types.size());
    // What was not asked for is empty.
    for (std::size_t i = 1; i < types.size(); ++i) {
      results[i] = types[i].elements() == 0 ? b.full(types[i].shape, 0, DType::int64)
                                            : b.reshape(results[i], types[i].shape);
    }
    return results;
  };
}

/// Each place of `repeats`, as often as it says.
Value repeat_places(Builder& b, Call& call) {
  const Value repeats = b.cast(call.with_axes("repeats"), DType::int64);
  const Dim total = call.result().shape[0];
  if (call.has("output_size")) call.ignore({"output_size"});
  measure(b, b.reduce(ops::Reduction::sum, repeats, {0}), total);
  // A negative count is made a bad index.
  const Value ends = b.select(b.less(repeats, 0.0), repeats, b.emit(ops::Scan{}, {repeats}));
  const Value steps = put(b, b.full({total + 1}, 0, DType::int64), {ends},
                          b.scalar(1, DType::int64), ops::Update::add, Negative::is_error);
  return b.cast(b.slice(b.emit(ops::Scan{}, {steps}), 0, 0, total), call.result().dtype);
}

Value bincount(Builder& b, Call& call) {
  const Type& result = call.result();
  const Value x = b.cast(call.tensor("self"), DType::int64);
  const Value least = b.reshape(call.operand("minlength", DType::int64), {1});
  measure(b, b.reduce(ops::Reduction::max, b.concat({b.add(x, 1.0), least}, 0), {0}),
          result.shape[0]);
  const Value weights = call.has("weights") ? call.operand("weights") : b.scalar(1, result.dtype);
  return put(b, b.full(result.shape, 0, b.dtype(weights)), {x}, weights, ops::Update::add,
             Negative::is_error);
}

Values nms(Builder& b, Call& call) {
  const MaybeValue groups = call.has("groups") ? MaybeValue(call.tensor("groups")) : std::nullopt;
  return {non_max_suppression(b, b.widen(call.tensor("dets")), b.widen(call.tensor("scores")),
                              groups, call.operand("iou_threshold", DType::float64),
                              call.result().shape[0])};
}

/// The number stays on the device, as a tensor of rank 0.
Value item(Builder& b, Call& call) {
  return b.cast(b.reshape(call.tensor("self"), {}), call.result().dtype);
}

const AtLoad kConverters([] {
  define({"nonzero.default"}, nonzero);
  define({"masked_select.default"}, masked_select);
  define({"_unique2", "unique_dim"}, unique(UniqueOrder::sorted));
  define({"unique_consecutive"}, unique(UniqueOrder::consecutive));
  define({"repeat_interleave.Tensor"}, repeat_places);
  define({"bincount"}, bincount);
  define({"_local_scalar_dense"}, item);
  converters().add("torchvision::nms", nms);
  converters().add("tensorkiln::batched_nms", nms);
});

}  // namespace

std::vector<MaybeValue> without_masks(Builder& b, Value x, const std::vector<MaybeValue>& indices,
                                      const Shape& chosen, bool may_broadcast) {
  // The count is the last of the axes to which the indices broadcast. After it come the axes that
  // are not indexed: all of them if the indices lie apart, and else those behind the indices.
  Ints indexed;
  std::int64_t axis = 0;
  for (const MaybeValue& index : indices) {
    for (int i = is_mask(b, index) ? b.rank(*index) : 1; i > 0; --i, ++axis) {
      if (index) indexed.push_back(axis);
    }
  }
  TK_SUPPORTED(!indexed.empty(), "no axis is indexed");
  const bool are_adjacent = indexed.back() - indexed.front() < std::ssize(indexed);
  const std::int64_t later = b.rank(x) - (are_adjacent ? indexed.back() + 1 : std::ssize(indexed));
  const Dim size = later < std::ssize(chosen) ? chosen.end()[-1 - later] : 1;

  std::vector<MaybeValue> result;
  MaybeDim count = may_broadcast && size == 1 ? MaybeDim() : size;
  for (const MaybeValue& index : indices) {
    if (!is_mask(b, index)) {
      result.push_back(index);
      continue;
    }
    TK_SUPPORTED(b.rank(*index) > 0, "a mask must have an axis");
    const Values coordinates = coordinates_of_true(b, *index, count);
    count = b.size(coordinates[0], 0);
    result.insert(result.end(), coordinates.begin(), coordinates.end());
  }
  return result;
}

}  // namespace tensorkiln::frontends::aten
