#include "ops/builder.h"

#include "ops/movement.h"

namespace tensorkiln {
namespace {

std::int64_t wrap(std::int64_t axis, std::int64_t rank) {
  TK_RULE(axis >= -rank && axis < rank, "axis {} is out of range for {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

}  // namespace

std::int64_t Builder::wrap_axis(Value x, std::int64_t axis) const { return wrap(axis, rank(x)); }

Value Builder::emit(Op op, Values inputs) {
  return graph_.add(std::move(op), std::move(inputs), provenance).output();
}

Values Builder::emit_all(Op op, Values inputs) {
  return graph_.add(std::move(op), std::move(inputs), provenance).outputs;
}

Dim Builder::unknown_size(std::int64_t min, std::int64_t max, std::int64_t opt) {
  // No name of the user's starts so.
  return graph_.add_symbol(fmt::format("?{}", graph_.symbols.size()), min, max, opt);
}

void Builder::assume(const Dim& margin, const std::string& text) {
  if (margin.bounds().min < 0) graph_.assumptions.push_back({margin, text, provenance.origin});
}

void Builder::assume_equal(const Dim& a, const Dim& b, const std::string& text) {
  assume(a - b, text);
  assume(b - a, text);
}

Value Builder::constant(Tensor data, std::string name) {
  const Value value = graph_.add(Constant{std::move(name), data.dtype, data.sizes}, {}).output();
  graph_.set_data(value, std::move(data));
  return value;
}

Value Builder::scalar(double number, DType dtype) {
  return constant(Tensor::scalar(dtype, number));
}

Value Builder::full(const Shape& shape, double number, DType dtype) {
  return broadcast(scalar(number, dtype), shape);
}

Value Builder::apply(ops::Fn fn, const std::vector<Term>& operands) {
  const auto typed = std::find_if(operands.rbegin(), operands.rend(), [](const Term& term) {
    return std::holds_alternative<Value>(term);
  });
  TK_RULE(typed != operands.rend(), "{} needs an operand that is a tensor", fn);
  const DType common = dtype(std::get<Value>(*typed));
  Values inputs = map(operands, [&](const Term& term) {
    const auto* value = std::get_if<Value>(&term);
    return value != nullptr ? *value : scalar(std::get<double>(term), common);
  });
  return emit(ops::Elementwise{fn, is_comparison(fn) ? DType::boolean : common}, std::move(inputs));
}

Value Builder::cast(Value x, DType to) {
  return dtype(x) == to ? x : emit(ops::Elementwise{ops::Fn::cast, to}, {x});
}

Value Builder::reshape(Value x, const Shape& to) {
  return shape(x) == to ? x : emit(ops::Reshape{to}, {x});
}

Value Builder::unsqueeze(Value x, std::int64_t axis) {
  Shape to = shape(x);
  to.insert(to.begin() + wrap(axis, rank(x) + 1), 1);
  return reshape(x, to);
}

Value Builder::squeeze(Value x, const Ints& axes) {
  const Ints dropped = map(axes, [&](std::int64_t axis) { return wrap_axis(x, axis); });
  Ints kept = row_major(rank(x));
  std::erase_if(kept, [&](std::int64_t axis) { return contains(dropped, axis); });
  return reshape(x, pick(shape(x), kept));
}

Value Builder::transpose(Value x, const Ints& axes) {
  return emit(ops::Transpose{map(axes, [&](std::int64_t axis) { return wrap_axis(x, axis); })},
              {x});
}

Value Builder::swap_axes(Value x, std::int64_t a, std::int64_t b) {
  Ints axes = row_major(rank(x));
  std::swap(axes[wrap_axis(x, a)], axes[wrap_axis(x, b)]);
  return transpose(x, axes);
}

Value Builder::slice(Value x, std::int64_t axis, const Dim& start, const Dim& count,
                     std::int64_t step) {
  return emit(ops::Slice{wrap_axis(x, axis), start, count, step}, {x});
}

Value Builder::broadcast(Value x, const Shape& to) {
  return shape(x) == to ? x : emit(ops::Broadcast{to}, {x});
}

Value Builder::concat(const Values& pieces, std::int64_t axis) {
  return emit(ops::Concat{pieces.empty() ? 0 : wrap_axis(pieces[0], axis)}, pieces);
}

Value Builder::reduce(ops::Reduction kind, Value x, const Ints& axes, bool keep_axes) {
  Ints sorted = map(axes, [&](std::int64_t axis) { return wrap_axis(x, axis); });
  std::sort(sorted.begin(), sorted.end());
  const Value result = emit(ops::Reduce{kind, sorted}, {x});
  return keep_axes ? result : squeeze(result, sorted);
}

}  // namespace tensorkiln
