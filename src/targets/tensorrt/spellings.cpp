#include "targets/tensorrt/spellings.h"

#include <array>
#include <optional>

#include "frontends/common/indexing.h"
#include "ops/composite.h"
#include "ops/conv.h"
#include "ops/pool.h"
#include "ops/scatter.h"
#include "passes/rewrite.h"
#include "targets/tensorrt/operators.h"

namespace tensorkiln::tensorrt {
namespace {

using frontends::MaybeValue;
using ops::Fn;

/// As tanh of an odd polynomial, fitted on [-4, 4] to within 6e-8.
Value erf_by_tanh(Builder& b, Value given) {
  constexpr std::array kTerms{-5.98583995e-06, 8.97134393e-05, -0.000625721661,
                              -0.000184381489, 0.102765481,    1.12837971};
  const Value x = b.min(b.max(given, -4.0), 4.0);
  const Value square = b.mul(x, x);
  Builder::Term sum = 1.58969289e-07;
  for (const double term : kTerms) sum = b.add(b.mul(square, sum), term);
  return b.apply(Fn::tanh, {b.mul(x, sum)});
}

Value round_by_floor(Builder& b, Value x) {
  const auto floor = [&](Value v) { return b.apply(Fn::floor, {v}); };
  const Value below = floor(x);
  const Value rest = b.sub(x, below);
  const Value even = b.mul(floor(b.add(b.mul(below, 0.5), 0.5)), 2.0);
  const Value nearest = b.select(b.less(0.5, rest), b.add(below, 1.0), below);
  return b.select(b.equal(rest, 0.5), even, nearest);
}

MaybeValue spell_function(Builder& b, const Release& release, Fn fn, const Values& x) {
  if (fn == Fn::erf && !has_operator(release, "Erf")) return erf_by_tanh(b, x[0]);
  if (fn == Fn::round && !has_operator(release, "Round")) return round_by_floor(b, x[0]);
  if (fn != Fn::bit_xor || b.dtype(x[0]) != DType::boolean || has_operator(release, "Xor")) {
    return std::nullopt;
  }
  const Value both = b.apply(Fn::bit_and, {x[0], x[1]});
  return b.apply(Fn::bit_and, {b.apply(Fn::bit_or, {x[0], x[1]}), b.apply(Fn::bit_not, {both})});
}

/// TensorRT's windows have two or three axes.
template <class Windowed>
MaybeValue spell_line_as_image(Builder& b, const Node& node) {
  const auto* found = node.op.as<Windowed>();
  if (found == nullptr || found->window.rank() != 1) return std::nullopt;
  Windowed op = *found;
  op.window = op.window.with_rank(2);
  return b.squeeze(b.emit(op, map(node.inputs, [&](Value x) { return b.unsqueeze(x, 2); })), {2});
}

/// Not every release counts a negative index from the end.
Values with_plain_indices(Builder& b, const ops::Gather& places, Values inputs) {
  for (std::size_t i = 0; i < places.axes.size(); ++i) {
    Value& index = inputs[i + 1];
    const Value size = frontends::size_value(b, b.size(inputs[0], places.axes[i]));
    index = b.select(b.less(index, 0.0), b.add(index, size), index);
  }
  return inputs;
}

MaybeValue spell(Rewriter& b, const Release& release, const Node& node) {
  const Op& op = node.op;
  if (!op.bodies().empty()) {
    const auto spell_body = [&](const Graph& body) { return spell_for(release, body); };
    return b.all(b.emit_all(op.with_bodies(spell_body), node.inputs));
  }
  if (const auto* each = op.as<ops::Elementwise>()) {
    return spell_function(b, release, each->fn, node.inputs);
  }
  if (const auto* gather = op.as<ops::Gather>(); gather != nullptr && gather->wraps) {
    return b.emit(ops::Gather{gather->axes}, with_plain_indices(b, *gather, node.inputs));
  }
  if (const auto* scatter = op.as<ops::Scatter>(); scatter != nullptr && scatter->places.wraps) {
    return b.emit(ops::Scatter{{scatter->places.axes}, scatter->update},
                  with_plain_indices(b, scatter->places, node.inputs));
  }
  if (const auto* norm = op.as<ops::Normalize>(); norm != nullptr && b.rank(node.inputs[0]) == 1) {
    ops::Normalize of_row = *norm;  // TensorRT's needs two axes.
    for (std::int64_t& axis : of_row.axes) ++axis;
    return b.squeeze(b.emit(of_row, {b.unsqueeze(node.inputs[0], 0)}), {0});
  }
  const auto* pool = op.as<ops::Pool>();
  if (pool != nullptr && pool->adaptive.empty()) return spell_line_as_image<ops::Pool>(b, node);
  // Later parsers do this themselves, and would not find a quantized weight behind a reshape.
  return release.has("7.0") ? std::nullopt : spell_line_as_image<ops::Conv>(b, node);
}

}  // namespace

onnx_export::Dialect dialect_of(const Release& release) {
  onnx_export::Dialect dialect{release.opset()};
  for (const char* type : {"CumSum", "GatherElements", "Gelu", "LayerNormalization"}) {
    if (!has_operator(release, type)) dialect.lacks.insert(type);
  }
  if (has_operator(release, "Equal") && !has_operator(release, "IsNaN")) {
    dialect.lacks.insert("IsNaN");
  }
  if (release.has("7.0")) dialect.halves.insert(DType::float16);
  if (release.has("9.0")) dialect.halves.insert(DType::bfloat16);
  dialect.samples_grids = true;
  return dialect;
}

Graph spell_for(const Release& release, const Graph& graph) {
  return rewrite(graph, [&](Rewriter& builder, const Node& node) -> MaybeValue {
    return graph.is_constant(node) ? std::nullopt : spell(builder, release, node);
  });
}

}  // namespace tensorkiln::tensorrt
