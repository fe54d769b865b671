// What no ONNX operator does, in operators that have an emitter.

#include <cmath>
#include <limits>
#include <numbers>

#include "export/scope.h"
#include "frontends/common/grid_sample.h"
#include "frontends/common/indexing.h"
#include "ops/composite.h"
#include "ops/lines.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/scatter.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln::onnx_export {
namespace {

using namespace frontends;
using ops::Fn;
using ops::Pooling;
using ops::Reduction;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value arc_tangent(Builder& b, Value y, Value x) {
  const auto has_sign = [&](Value v) { return b.less(b.add(v, b.div(1.0, v)), 0.0); };
  const Value rise = b.apply(Fn::abs, {y});
  const Value run = b.apply(Fn::abs, {x});
  // Two zeros or two infinities have no quotient.
  const Value slope =
      b.select(b.equal(rise, run), b.cast(b.less(0.0, rise), b.dtype(y)), b.div(rise, run));
  const Value acute = b.apply(Fn::atan, {slope});
  const Value angle = b.select(has_sign(x), b.sub(std::numbers::pi, acute), acute);
  return b.select(has_sign(y), b.apply(Fn::neg, {angle}), angle);
}

/// 1 - erf loses the tail, where Laplace's continued fraction converges.
Value complementary_erf(Builder& b, Value x) {
  Value fraction = x;
  for (int term = 16; term > 0; --term) fraction = b.add(x, b.div(term / 2.0, fraction));
  const Value bell = b.apply(Fn::exp, {b.apply(Fn::neg, {b.mul(x, x)})});
  const Value tail = b.div(b.mul(bell, std::numbers::inv_sqrtpi), fraction);
  return b.select(b.less(x, 2.0), b.sub(1.0, b.apply(Fn::erf, {x})), tail);
}

/// Stirling's series, 8 further up where it converges, and reflected for small numbers.
Value log_gamma(Builder& b, Value narrow) {
  const Value x = b.cast(narrow, DType::float64);
  const auto log = [&](Value v) { return b.apply(Fn::log, {v}); };
  const Value reflects = b.less(x, 0.5);
  const Value y = b.select(reflects, b.sub(1.0, x), x);
  const Value z = b.add(y, 8.0);
  Value series = b.div(1.0 / 1188, b.mul(z, z));
  for (const double term : {-1.0 / 1680, 1.0 / 1260, -1.0 / 360}) {
    series = b.div(b.add(series, term), b.mul(z, z));
  }
  Value sum = b.add(b.sub(b.mul(b.sub(z, 0.5), log(z)), z), b.div(b.add(series, 1.0 / 12), z));
  sum = b.add(sum, std::log(2 * std::numbers::pi) / 2);
  for (int step = 0; step < 8; ++step) sum = b.sub(sum, log(b.add(y, static_cast<double>(step))));
  const Value size = b.apply(Fn::abs, {x});
  const Value angle = b.mul(b.sub(size, b.apply(Fn::floor, {size})), std::numbers::pi);
  const Value mirrored = b.sub(log(b.div(std::numbers::pi, b.apply(Fn::sin, {angle}))), sum);
  const Value result = b.select(reflects, mirrored, sum);
  return b.cast(b.select(b.equal(size, kInfinity), size, result), b.dtype(narrow));
}

MaybeValue spell_function(Builder& b, Fn fn, const Values& inputs) {
  const Value x = inputs[0];
  if (fn == Fn::atan2) return arc_tangent(b, x, inputs[1]);
  if (fn == Fn::lgamma) return log_gamma(b, x);
  if (fn == Fn::erfc) return complementary_erf(b, x);
  if (fn == Fn::trunc) {
    return b.select(b.less(x, 0.0), b.apply(Fn::ceil, {x}), b.apply(Fn::floor, {x}));
  }
  // These two keep their digits near 0.
  if (fn == Fn::expm1) {
    return b.mul(b.apply(Fn::tanh, {b.mul(x, 0.5)}), b.add(b.apply(Fn::exp, {x}), 1.0));
  }
  if (fn != Fn::log1p) return std::nullopt;
  const Value sum = b.add(x, 1.0);
  const Value logarithm = b.apply(Fn::log, {sum});
  const Value corrected = b.sub(logarithm, b.div(b.sub(b.sub(sum, 1.0), x), sum));
  return b.select(b.less(b.apply(Fn::abs, {x}), 0.5), corrected, logarithm);
}

/// For each element that `places` reads, where it is in the flattened source.
Value flat_places(Builder& b, const ops::Gather& places, const Values& inputs, const Shape& read) {
  const Shape& source = b.shape(inputs[0]);
  auto given = inputs.begin() + 1;
  MaybeValue flat;
  for (int axis = 0; axis < std::ssize(source); ++axis) {
    const bool is_indexed = contains(places.axes, axis);
    if (!is_indexed && source[axis] == 1) continue;
    const Value size = size_value(b, source[axis]);
    Value place =
        is_indexed ? *given++ : along(b, counting(b, source[axis]), axis, b.rank(inputs[0]));
    if (is_indexed && places.wraps) place = b.select(b.less(place, 0.0), b.add(place, size), place);
    flat = flat ? b.add(b.mul(*flat, size), place) : place;
  }
  return flattened(b, b.broadcast(flat.value(), read));
}

/// Whether the indices have the source's other axes, as GatherElements and ScatterElements need.
bool is_along_one_axis(const ops::Gather& places, const Shape& source, Shape read) {
  read[places.axes[0]] = source[places.axes[0]];
  return places.axes.size() == 1 && read == source;
}

MaybeValue spell_gather(Builder& b, const Node& node, const Shape& read, const Dialect& dialect) {
  const auto& op = *node.op.as<ops::Gather>();
  Value x = node.inputs[0];
  const Ints each = iota(0, std::ssize(op.axes));
  const auto span = [&](std::int64_t i) {
    return lookup_axes(b.shape(x), b.shape(node.inputs[i + 1]), op.axes[i]);
  };
  if (op.axes.size() == 1 && span(0)) return std::nullopt;
  if (all_of(each, [&](std::int64_t i) { return span(i) == Ints{op.axes[i]}; })) {
    for (const auto i : each)
      x = b.emit(ops::Gather{{op.axes[i]}, op.wraps}, {x, node.inputs[i + 1]});
    return x;
  }
  if (dialect.has("GatherElements", 11) && is_along_one_axis(op, b.shape(x), read))
    return std::nullopt;
  const Value places = flat_places(b, op, node.inputs, read);
  return b.reshape(b.emit(ops::Gather{{0}}, {flattened(b, x), places}), read);
}

MaybeValue spell_scatter(Builder& b, const Node& node) {
  const auto& op = *node.op.as<ops::Scatter>();
  const Value x = node.inputs[0];
  const Value updates = node.inputs.back();
  if (is_along_one_axis(op.places, b.shape(x), b.shape(updates))) return std::nullopt;
  const Value places = flat_places(b, op.places, node.inputs, b.shape(updates));
  return b.reshape(
      b.emit(ops::Scatter{{{0}}, op.update}, {flattened(b, x), places, flattened(b, updates)}),
      b.shape(x));
}

/// Each round doubles the number of elements that a result covers.
Value scan_by_doubling(Builder& b, const ops::Scan& scan, Value x) {
  const Dim size = b.size(x, scan.axis);
  const bool sums = scan.kind == Reduction::sum;
  for (std::int64_t reach = 1; reach < size.bounds().max; reach *= 2) {
    ops::Pad pad{Shape(b.rank(x), 0), Shape(b.rank(x), 0), sums ? 0.0 : 1.0};
    pad.before[scan.axis] = min(size, reach);
    x = b.apply(sums ? Fn::add : Fn::mul, {x, b.slice(b.emit(pad, {x}), scan.axis, 0, size)});
  }
  return x;
}

/// Pools one axis by gathering each window. A short one repeats its last element.
Value adapt_axis(Builder& b, Pooling kind, Value x, int axis, const Dim& results) {
  const Dim size = b.size(x, axis);
  const Value whole = size_value(b, size);
  const Value parts = size_value(b, results);
  const Value starts = b.mul(b.unsqueeze(counting(b, results), 1), whole);
  const Value first = b.div(starts, parts);
  const Value last = b.div(b.add(starts, size_value(b, size - 1)), parts);
  const Value places = b.add(first, counting(b, ceil_div(size, results) + 1));
  const Value taps = take(b, x, axis, b.min(places, last), Negative::is_error);
  if (kind == Pooling::max) return b.reduce(Reduction::max, taps, {axis + 1}, false);
  Shape shape = b.shape(places);
  shape.resize(b.rank(taps) - axis, 1);
  const Value counts = b.reshape(b.apply(Fn::less_equal, {places, last}), shape);
  const auto total = [&](Value v, int over) { return b.reduce(Reduction::sum, v, {over}, false); };
  const Value sum = total(b.select(counts, taps, 0.0), axis + 1);
  return kind == Pooling::sum ? sum : b.div(sum, total(b.cast(counts, b.dtype(x)), 1));
}

/// ONNX's pools have no sum, take no padding as large as the window, and before opset 22 count a
/// last window that starts in the padding.
bool onnx_has(const ops::Pool& pool, const Shape& from, const Shape& to, std::int64_t opset) {
  const ops::Window& w = pool.window;
  if (pool.kind == Pooling::sum) return false;
  // ONNX Runtime 1.24 miscounts these paddings.
  const bool is_awkward =
      (w.rank() == 2 && w.pad_after[0] > w.pad_before[1]) || (w.rank() == 3 && w.is_padded());
  if (pool.kind == Pooling::padded_mean && is_awkward && opset >= 19) return false;
  if (pool.ceil_mode && (opset < 10 || pool.kind == Pooling::padded_mean)) return false;
  return all_of(iota(0, w.rank()), [&](std::int64_t i) {
    const Dim slack =
        from[i + 2] + w.pad_before[i] + w.pad_after[i] - (w.size[i] - 1) * w.dilation[i] - 1;
    return std::max(w.pad_before[i], w.pad_after[i]) < w.size[i] &&
           (!pool.ceil_mode || to[i + 2] == ceil_div(slack, w.stride[i]) + 1);
  });
}

MaybeValue spell_pool(Builder& b, const ops::Pool& pool, Value x, const Shape& to,
                      std::int64_t opset) {
  for (int i = 0; i < std::ssize(pool.adaptive); ++i) {
    x = adapt_axis(b, pool.kind, x, i + 2, pool.adaptive[i]);
  }
  if (!pool.adaptive.empty()) return x;
  if (onnx_has(pool, b.shape(x), to, opset)) return std::nullopt;

  const ops::Window& w = pool.window;
  const bool is_max = pool.kind == Pooling::max;
  const Ints none(w.rank(), 0);
  const auto slide = [&](Value v, const Ints& before) {
    ops::Pad pad{Shape(b.rank(v), 0), Shape(b.rank(v), 0), is_max ? -kInfinity : 0};
    for (int i = 0; i < w.rank(); ++i) {
      const Dim reach = (to[i + 2] - 1) * w.stride[i] + (w.size[i] - 1) * w.dilation[i] + 1;
      pad.before[i + 2] = before[i];
      pad.after[i + 2] = max(reach - before[i] - b.size(v, i + 2), 0);
    }
    const ops::Window bare{w.size, w.stride, w.dilation, none, none};
    v = b.emit(ops::Pool{is_max ? Pooling::max : Pooling::mean, bare}, {b.emit(pad, {v})});
    for (int i = 2; i < b.rank(v); ++i) v = b.slice(v, i, 0, to[i]);
    return v;
  };
  const Value pooled = slide(x, w.pad_before);
  if (is_max) return pooled;
  if (pool.kind == Pooling::sum) return b.mul(pooled, static_cast<double>(product(w.size)));
  const bool counts_padding = pool.kind == Pooling::padded_mean;
  Shape counted{1, 1};
  for (int i = 0; i < w.rank(); ++i) {
    counted.push_back(b.size(x, i + 2) + (counts_padding ? w.pad_before[i] + w.pad_after[i] : 0));
  }
  return b.div(pooled, slide(b.full(counted, 1, b.dtype(x)), counts_padding ? none : w.pad_before));
}

MaybeValue spell_normalize(Builder& b, const ops::Normalize& op, Value x, const Dialect& dialect) {
  const bool is_trailing =
      !op.axes.empty() && op.axes == iota(b.rank(x) - std::ssize(op.axes), b.rank(x));
  if (op.kind == ops::Normalization::standard) {
    const bool has =
        is_trailing && b.dtype(x) == DType::float32 && dialect.has("LayerNormalization", 17);
    return has ? MaybeValue() : op.spell(b, {x});
  }
  if (op.axes.size() != 1) return op.spell(b, {x});
  if (is_trailing || dialect.opset >= 13) return std::nullopt;
  // The older Softmax takes all axes from the given one on.
  const Value last = b.swap_axes(x, op.axes[0], -1);
  return b.swap_axes(b.emit(ops::Normalize{op.kind, {b.rank(x) - 1}}, {last}), op.axes[0], -1);
}

/// In the form that PyTorch writes, which is the one that runtimes know.
Value spell_attention(Rewriter& b, const ops::Attention& op, const Values& inputs) {
  b.provenance.precision = DType::float32;
  Value scores = b.mul(b.emit(ops::MatMul{}, {inputs[0], b.swap_axes(inputs[1], 2, 3)}), op.scale);
  if (inputs.size() == 3) return b.emit(ops::MatMul{}, {softmax(b, scores, 3), inputs[2]});
  const Node* stretch = b.made_by<ops::Broadcast>(inputs[3]);
  Value mask = stretch != nullptr ? stretch->inputs[0] : inputs[3];
  if (b.dtype(mask) == DType::boolean)
    mask = b.select(mask, b.scalar(0, b.dtype(scores)), -kInfinity);
  const Value weights = softmax(b, b.add(scores, mask), 3);
  return b.emit(ops::MatMul{}, {b.select(frontends::is_nan(b, weights), 0.0, weights), inputs[2]});
}

MaybeValue spell(Rewriter& b, const Node& node, const Shape& shape, const Dialect& dialect) {
  const Op& op = node.op;
  if (!op.bodies().empty()) {
    const auto spell_body = [&](const Graph& body) { return spell_for_onnx(body, dialect); };
    return b.all(b.emit_all(op.with_bodies(spell_body), node.inputs));
  }
  if (const auto* each = op.as<ops::Elementwise>()) return spell_function(b, each->fn, node.inputs);
  if (op.is<ops::Gather>()) return spell_gather(b, node, shape, dialect);
  if (op.is<ops::Scatter>()) return spell_scatter(b, node);
  if (const auto* attention = op.as<ops::Attention>()) {
    return spell_attention(b, *attention, node.inputs);
  }
  if (const auto* pool = op.as<ops::Pool>()) {
    return spell_pool(b, *pool, node.inputs[0], shape, dialect.opset);
  }
  if (const auto* normalize = op.as<ops::Normalize>()) {
    return spell_normalize(b, *normalize, node.inputs[0], dialect);
  }
  if (const auto* reduce = op.as<ops::Reduce>(); reduce && reduce->kind == Reduction::mean) {
    // ONNX leaves the mean of nothing open.
    const Dim count = product(pick(b.shape(node.inputs[0]), reduce->axes));
    if (count.bounds().min > 0) return std::nullopt;
    const Value sum = b.reduce(Reduction::sum, node.inputs[0], reduce->axes);
    return b.div(sum, b.cast(size_value(b, count), b.dtype(sum)));
  }
  const auto* scan = op.as<ops::Scan>();
  if (scan == nullptr || (scan->kind == Reduction::sum && dialect.has("CumSum", 11))) return {};
  return scan_by_doubling(b, *scan, node.inputs[0]);
}

}  // namespace

Graph spell_for_onnx(const Graph& given, const Dialect& dialect) {
  const Graph graph = dialect.samples_grids ? given : spell_grid_samples(given);
  const Graph spelled = rewrite(graph, [&](Rewriter& builder, const Node& node) -> MaybeValue {
    if (graph.is_constant(node)) return std::nullopt;
    return spell(builder, node, graph.type(node.output()).shape, dialect);
  });
  return fold_constants(remove_dead_code(remove_no_ops(spelled)));
}

}  // namespace tensorkiln::onnx_export
