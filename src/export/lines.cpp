// Operators that combine or order the elements along axes.

#include "ops/lines.h"

#include <limits>

#include "export/scope.h"
#include "ops/suppress.h"

namespace tensorkiln::onnx_export {
namespace {

using ops::Reduction;

Wire reduction(Scope& s, const Node& node) {
  const auto& op = *node.op.as<ops::Reduce>();
  const Wire x = s.in(node.inputs[0]);
  if (op.axes.empty()) return x;
  if (op.kind == Reduction::sum) return reduce(s, "ReduceSum", carried(s, x), op.axes);
  if (op.kind == Reduction::product) return reduce(s, "ReduceProd", carried(s, x), op.axes);
  if (op.kind == Reduction::mean) {
    const bool pools =
        x.dtype == DType::float32 && s.shape(node.output()).size() == 4 && op.axes == Ints{2, 3};
    return pools ? s.op("GlobalAveragePool", {x}) : reduce(s, "ReduceMean", x, op.axes);
  }
  Wire extreme =
      reduce(s, op.kind == Reduction::max ? "ReduceMax" : "ReduceMin", ordered(s, x), op.axes);
  if (!is_float(x.dtype)) return extreme;
  // ONNX does not say that these pass NaN on, and ONNX Runtime's do not.
  const Wire any_nan = reduce(s, "ReduceMax", s.cast(is_nan(s, x), DType::float32), op.axes);
  return where(s, s.cast(any_nan, DType::boolean),
               s.number(std::numeric_limits<double>::quiet_NaN(), x.dtype), extreme);
}

Wire sort(Scope& s, const Node& node) {
  const auto& op = *node.op.as<ops::Sort>();
  const Wire count = s.size(s.shape(node.output())[op.axis]);
  const auto order_by = [&](const Wire& keys) {
    return s.op_with_results("TopK", {keys, count},
                             {{"axis", op.axis}, {"largest", std::int64_t{op.descending}}},
                             {keys.dtype, DType::int64})[1];
  };
  const auto take = [&](const Wire& x, const Wire& places) {
    return s.op("GatherElements", {x, places}, {{"axis", op.axis}});
  };
  const Wire x = ordered(s, s.in(node.inputs[0]));
  if (!is_float(x.dtype)) return order_by(x);
  // TopK gives NaN no place. It is stable, so a second one can move them to the end.
  const Wire nans = is_nan(s, x);
  const Wire places = order_by(where(s, nans, s.number(0, x.dtype), x));
  return take(places, order_by(take(s.cast(nans, DType::float32), places)));
}

/// Each group becomes a class, in which its own boxes score by their rank and the others nothing.
Wire suppress(Scope& s, const Node& node) {
  const Shape& shape = s.shape(node.output());
  const Wire zero = s.number(0, DType::int64);
  const Wire one = s.number(1, DType::int64);
  const Wire boxes = s.cast(s.in(node.inputs[0]), DType::float32);
  const auto corner = [&](std::int64_t first) {
    return s.op("Gather", {boxes, s.integers({first, first + 1})}, {{"axis", std::int64_t{2}}});
  };
  // ONNX would turn an inverted box round; for us it is empty.
  const Wire upright =
      s.op("Concat", {corner(0), s.op("Max", {corner(0), corner(2)})}, {{"axis", std::int64_t{2}}});

  const Wire groups = s.in(node.inputs[1]);
  const Shape flat{product(shape)};
  const Wire numbers = s.op("Concat", {s.reshape(groups, shape, flat), s.integers({0})},
                            {{"axis", std::int64_t{0}}});
  const Wire named = where(s, less(s, numbers, zero), zero, numbers);
  const Wire classes = s.op("Reshape", {s.op("Unique", {named}), s.integers({-1, 1})});
  const Wire is_member = s.op("Equal", {s.reshape(groups, shape, {shape[0], 1, shape[1]}), classes},
                              {}, DType::boolean);
  const Wire count = s.size(shape[1]);
  const Wire ranks = s.op("Range", {s.reshape(count, {1}, {}), zero, s.number(-1, DType::int64)});
  const Wire scores =
      s.op("Mul", {s.cast(is_member, DType::float32), s.cast(ranks, DType::float32)});
  const Wire threshold =
      minimum(s, s.cast(s.in(node.inputs[2]), DType::float32), s.number(1, DType::float32));
  const Wire kept =
      s.op("NonMaxSuppression", {upright, scores, count, threshold, s.number(0.5, DType::float32)},
           {}, DType::int64);

  const Wire places = s.op("Gather", {kept, s.integers({0, 2})}, {{"axis", std::int64_t{1}}});
  const Wire column = s.op("Gather", {kept, zero}, {{"axis", std::int64_t{1}}});
  const Wire ones = s.op("Expand", {one, s.op("Shape", {column})});
  return s.op("ScatterND", {s.expand(zero, {}, shape), places, ones});
}

const AtLoad kEmitters([] {
  define(ops::Reduce::kName, ">=9", reduction);
  define(ops::Sort::kName, ">=11", sort);
  define(ops::Suppress::kName, ">=11", suppress);
  define(ops::Scan::kName, ">=11", [](Scope& s, const Node& n) {
    const auto& op = *n.op.as<ops::Scan>();
    TK_ASSERT(op.kind == Reduction::sum);
    return s.op("CumSum", {carried(s, s.in(n.inputs[0])),
                           s.number(static_cast<double>(op.axis), DType::int64)});
  });
});

}  // namespace

Wire reduce(Scope& s, const std::string& type, const Wire& x, const Ints& axes) {
  if (s.opset() >= (type == "ReduceSum" ? 13 : 18)) return s.op(type, {x, s.integers(axes)});
  return s.op(type, {x}, {{"axes", axes}});
}

}  // namespace tensorkiln::onnx_export
