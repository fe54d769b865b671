// Operators that move elements: by their attributes, or to the places that indices give.

#include "ops/movement.h"

#include <limits>

#include "export/scope.h"
#include "ops/scatter.h"

namespace tensorkiln::onnx_export {
namespace {

Wire slice_by_attributes(Scope& s, const Node& node) {
  const auto& slice = *node.op.as<ops::Slice>();
  if (!node.op.is_static()) s.need(10, "a slice whose ends vary");
  const std::int64_t start = slice.start.value();
  const Wire x = s.in(node.inputs[0]);
  if (slice.step == 1) {
    return s.op("Slice", {x},
                {{"axes", Ints{slice.axis}},
                 {"starts", Ints{start}},
                 {"ends", Ints{start + slice.count.value()}}});
  }
  const Ints places =
      map(iota(0, slice.count.value()), [&](std::int64_t i) { return start + i * slice.step; });
  return s.op("Gather", {x, s.integers(places)}, {{"axis", slice.axis}});
}

Wire slice_by_inputs(Scope& s, const Node& node) {
  const auto& slice = *node.op.as<ops::Slice>();
  Wires inputs{s.in(node.inputs[0]), s.size(slice.start),
               s.size(slice.start + slice.count * slice.step), s.integers({slice.axis})};
  if (slice.step != 1) inputs.push_back(s.integers({slice.step}));
  return s.op("Slice", inputs);
}

Wire pad(Scope& s, const Node& node) {
  const auto& op = *node.op.as<ops::Pad>();
  Shape amounts = op.before;
  amounts.insert(amounts.end(), op.after.begin(), op.after.end());
  const Wire x = s.in(node.inputs[0]);
  if (s.opset() < 11 && x.dtype == DType::float32 && is_static(amounts)) {
    return s.op("Pad", {x}, {{"pads", static_sizes(amounts)}, {"value", op.fill}});
  }
  s.need(11, "this padding");
  return s.op("Pad", {carried(s, x), s.sizes(amounts), carried(s, s.number(op.fill, x.dtype))});
}

Wire count_up(Scope& s, const Node& node) {
  const auto& op = *node.op.as<ops::Iota>();
  if (!op.count.is_static()) s.need(11, "a range whose length varies");
  Wire result =
      op.count.is_static()
          ? s.integers(iota(0, op.count.value()))
          : s.op("Range", {s.number(0, DType::int64), s.reshape(s.size(op.count), {1}, {}),
                           s.number(1, DType::int64)});
  if (s.literal(node.inputs[0]) != 1.0) result = s.op("Mul", {result, s.in(node.inputs[0])});
  return op.first == 0 ? result : s.op("Add", {result, s.size(op.first)});
}

/// Before opset 11 no index may be negative.
Wire indices_of(Scope& s, const Node& node, const ops::Gather& places) {
  TK_ASSERT(places.axes.size() == 1);
  Wire indices = s.in(node.inputs[1]);
  if (!places.wraps || s.opset() >= 11) return indices;
  const Wire size = s.size(s.shape(node.inputs[0])[places.axes[0]]);
  return where(s, less(s, indices, s.number(0, DType::int64)), s.op("Add", {indices, size}),
               indices);
}

Wire gather(Scope& s, const Node& node) {
  const auto& op = *node.op.as<ops::Gather>();
  const Shape& source = s.shape(node.inputs[0]);
  const Shape& given = s.shape(node.inputs[1]);
  const Wire x = s.in(node.inputs[0]);
  const Wire indices = indices_of(s, node, op);
  const std::optional<Ints> span = lookup_axes(source, given, op.axes[0]);
  if (!span) {
    return s.op("GatherElements", {x, s.expand(indices, given, s.shape(node.output()))},
                {{"axis", op.axes[0]}});
  }
  Shape table = source;
  table.erase(table.begin() + span->front() + 1, table.begin() + span->back() + 1);
  table[span->front()] = source[op.axes[0]];
  return s.op("Gather",
              {s.reshape(x, source, table), s.reshape(indices, given, pick(given, *span))},
              {{"axis", span->front()}});
}

/// ONNX does not say that a scatter's min and max pass NaN on.
Wire scatter_with_nan(Scope& s, const Wires& inputs, StoredAttributes attributes) {
  const Wire extreme = s.op("ScatterElements", inputs, attributes);
  const auto marks = [&](const Wire& x) { return s.cast(is_nan(s, x), DType::float32); };
  attributes["reduction"] = std::string("max");
  const Wire any_nan =
      s.op("ScatterElements", {marks(inputs[0]), inputs[1], marks(inputs[2])}, attributes);
  return where(s, s.cast(any_nan, DType::boolean),
               s.number(std::numeric_limits<double>::quiet_NaN(), extreme.dtype), extreme);
}

Wire scatter(Scope& s, const Node& node) {
  using ops::Update;
  const auto& op = *node.op.as<ops::Scatter>();
  const Wire indices =
      s.expand(indices_of(s, node, op.places), s.shape(node.inputs[1]), s.shape(node.inputs[2]));
  Wires inputs{s.in(node.inputs[0]), indices, s.in(node.inputs[2])};
  StoredAttributes attributes{{"axis", op.places.axes[0]}};
  if (op.update != Update::replace) {
    const bool orders = op.update == Update::min || op.update == Update::max;
    s.need(orders ? 18 : 16, fmt::format("a scatter with {}", op.update));
    attributes["reduction"] = std::string(enum_name(op.update));
    for (const int i : {0, 2}) inputs[i] = carried(s, inputs[i]);
    if (orders && is_float(inputs[0].dtype)) return scatter_with_nan(s, inputs, attributes);
  }
  return s.op(s.opset() >= 11 ? "ScatterElements" : "Scatter", inputs, attributes);
}

const AtLoad kEmitters([] {
  define(ops::Reshape::kName, ">=9", [](Scope& s, const Node& n) {
    return s.reshape(s.in(n.inputs[0]), s.shape(n.inputs[0]), s.shape(n.output()));
  });
  define(ops::Broadcast::kName, ">=9", [](Scope& s, const Node& n) {
    return s.expand(s.in(n.inputs[0]), s.shape(n.inputs[0]), s.shape(n.output()));
  });
  define(ops::Transpose::kName, ">=9", [](Scope& s, const Node& n) {
    const Ints& axes = n.op.as<ops::Transpose>()->axes;
    const Wire x = s.in(n.inputs[0]);
    return axes.size() < 2 ? x : s.op("Transpose", {x}, {{"perm", axes}});
  });
  define(ops::Concat::kName, ">=9", [](Scope& s, const Node& n) {
    return s.op("Concat", map(n.inputs, [&](Value piece) { return s.in(piece); }),
                {{"axis", n.op.as<ops::Concat>()->axis}});
  });
  define(ops::Slice::kName, ">=9,<10", slice_by_attributes);
  define(ops::Slice::kName, ">=10", slice_by_inputs);
  define(ops::Pad::kName, ">=9", pad);
  define(ops::Iota::kName, ">=9", count_up);
  define(ops::Gather::kName, ">=9", gather);
  define(ops::Scatter::kName, ">=9", scatter);
});

}  // namespace

std::optional<Ints> lookup_axes(const Shape& source, const Shape& indices, std::int64_t axis) {
  std::int64_t first = axis;
  std::int64_t last = axis;
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] == 1) continue;
    first = std::min(first, i);
    last = std::max(last, i);
  }
  const Ints span = iota(first, last + 1);
  const bool fits = all_of(span, [&](std::int64_t i) { return i == axis || source[i] == 1; });
  return fits ? std::optional(span) : std::nullopt;
}

}  // namespace tensorkiln::onnx_export
